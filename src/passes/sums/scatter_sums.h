#pragma once

#include "ir/builder.h"

namespace nybble::passes {

// Whether a node is a Scatter that adds floats, of which many may meet in one element.
bool gathers_rounding_error(const ir::Node& node);

// The same sums, with a few roundings in all. A scatter has no order in which to regroup its
// updates, so its totals get more precision instead.
ir::Value scatter_accurately(ir::Builder& builder, const ir::Node& scatter);

}  // namespace nybble::passes
