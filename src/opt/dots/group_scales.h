// A group's scale may be written after its product: sum over g of scale[g] * dot(x[g], w[g]).
// That is many short dots and a wide array of their results. This makes it one long dot.
#pragma once

#include <optional>

#include "ir/builder.h"

namespace nybble::opt::dots {

// A rule for ir::rewrite.
std::optional<ir::Values> fold_group_scales(ir::Builder& builder, const ir::Node& draft);

}  // namespace nybble::opt::dots
