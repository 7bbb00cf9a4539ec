#pragma once

#include "base/settings.h"
#include "ir/graph.h"

namespace nybble::passes {

// Sums and products of floats narrower than f32 accumulate in f32, and round once.
ir::Region widen_accumulators(const ir::Region& graph, const Settings& settings);

// Cuts a long reduction into pieces, and reduces their results. Threads can share the pieces, a
// column sum streams through a few rows at a time, and rounding errors grow more slowly. The cuts
// depend on the shape alone.
ir::Region split_reductions(const ir::Region& graph, const Settings& settings);

}  // namespace nybble::passes
