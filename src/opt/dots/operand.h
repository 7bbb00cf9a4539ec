#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "library/matmul/operands/terms.h"
#include "opt/dots/space.h"

namespace nybble::opt::dots {

// An operand of a dot as arrays in memory.
struct Operand : library::Terms<std::optional<Access>> {
  explicit Operand(Access values, ir::Value table = {}) : values(std::move(values)), table(table) {}

  Access values;
  // If there is one, the values are codes that stand for its elements.
  ir::Value table;

  // The values, and then the terms that there are.
  std::vector<Access*> arrays();
};

// Recognises dequantisation, however it is reshaped, transposed, sliced and converted. Any other
// operand is just its values. `other` is the operand that it meets.
Operand recognise_operand(ir::Builder& builder, Space& space, const Access& access,
                          const Access& other);

}  // namespace nybble::opt::dots
