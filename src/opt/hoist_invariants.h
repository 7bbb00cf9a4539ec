// Moves work that does not change between iterations in front of its loop. If that is much, or
// might fail or never end, it is done only once the loop is known to take a step.
#pragma once

#include "base/settings.h"
#include "ir/graph.h"

namespace nybble::opt {

ir::Region hoist_invariants(const ir::Region& graph, const Settings& settings);

}  // namespace nybble::opt
