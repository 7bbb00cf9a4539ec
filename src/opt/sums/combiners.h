// The regions of Reduce and Cumulate that users write, such as logaddexp or Welford's update.
#pragma once

#include "ir/graph.h"

namespace nybble::opt {

// The same function, with floats that are narrower than `type` computed in it.
ir::Region widened(const ir::Graph& region, ElementType type);

// Whether a combiner does arithmetic on floats, and seems associative on sample numbers. StableHLO
// lets any region be regrouped, so a mistake here breaks no rule. The question is asked because
// programs do pass regions such as (a, b) -> a + b * b, and expect them to run in order.
bool rounds_and_is_associative(const ir::Graph& combiner);

}  // namespace nybble::opt
