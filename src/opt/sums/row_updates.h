// The updates of scatters as rows that coincide or lie apart, so that those which meet can be added
// to each other before they are added to the target. The cost is that of the updates alone.
#pragma once

#include <span>

#include "ir/builder.h"

namespace nybble::opt {

// Roughly what add_merged() costs, as the elements that a plain sweep covers in that time.
int64_t merging_cost(std::span<const ir::Node> scatters);

// Adds the float updates of all the scatters, which each have one target, to `target` instead. An
// element takes one addition, however many updates reach it.
ir::Value add_merged(ir::Builder& builder, ir::Value target, std::span<const ir::Node> scatters);

}  // namespace nybble::opt
