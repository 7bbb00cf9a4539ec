#pragma once

#include "base/settings.h"
#include "ir/graph.h"

namespace nybble::opt {

// Rewrites each complex value as two real arrays, so that kernels and products need no complex
// types. Parameters, results and what opaque ops see stay interleaved.
ir::Region split_complex(const ir::Region& graph, const Settings& settings);

}  // namespace nybble::opt
