#pragma once

#include "base/settings.h"
#include "ir/graph.h"

namespace nybble::opt {

// Prepares reductions, scans and scatters so that their error grows at most as the logarithm of
// their length. Floats narrower than f32 accumulate in f32 and round once, and a combiner of the
// user's own is marked if kernels may add it in blocks, as they do plain sums.
ir::Region make_sums_accurate(const ir::Region& graph, const Settings& settings);

}  // namespace nybble::opt
