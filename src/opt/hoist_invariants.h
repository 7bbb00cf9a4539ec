// Moves work that does not change between iterations in front of its loop, unless its result is
// larger than what it is made from: a broadcast or a dequantised table stays fused where it is.
#pragma once

#include "base/settings.h"
#include "ir/graph.h"

namespace nybble::opt {

ir::Region hoist_invariants(const ir::Region& graph, const Settings& settings);

}  // namespace nybble::opt
