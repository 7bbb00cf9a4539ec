// ragged_dot reaches us as a dot of operands that are repeated for each group, and masked to that
// group's range. This multiplies just the ranges.
#pragma once

#include <optional>

#include "base/machine.h"
#include "opt/dots/product.h"

namespace nybble::opt::dots {

// Nothing if it is not such a dot.
std::optional<Product> build_ragged_product(ir::Builder& builder, Space space, ElementType type,
                                            library::Arithmetic arithmetic, const Machine& machine);

}  // namespace nybble::opt::dots
