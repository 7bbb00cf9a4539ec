#pragma once

#include <optional>
#include <vector>

#include "opt/dots/space.h"

namespace nybble::opt::dots {

// An operand of a dot as arrays in memory: ((values - zero) * scale + bias) * factor.
struct Operand {
  Access values;
  std::optional<Access> zero;
  std::optional<Access> scale;
  std::optional<Access> bias;
  // If there is one, the values are codes that stand for its elements.
  ir::Value table;
  // Is the same all along the depth, so it can multiply the result instead.
  std::optional<Access> factor;

  // The values, and then whichever of zero, scale, bias and factor there are.
  std::vector<Access*> arrays();
};

// Recognises dequantisation, however it is reshaped, transposed, sliced and converted. Any other
// operand is just its values. `other` is the operand that it meets.
Operand recognise_operand(ir::Builder& builder, Space& space, const Access& access,
                          const Access& other);

}  // namespace nybble::opt::dots
