#pragma once

#include "base/settings.h"
#include "ir/graph.h"

namespace nybble::opt {

// Cuts a long reduction into pieces, and reduces their results. Threads can share the pieces, and a
// column sum streams through a few rows at a time. The cuts depend on the shape alone.
ir::Region split_reductions(const ir::Region& graph, const Settings& settings);

}  // namespace nybble::opt
