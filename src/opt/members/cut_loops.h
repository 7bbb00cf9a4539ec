// A loop over independent members, as vmap or a sharding makes, becomes a loop for each piece of
// them. Threads then meet once, not at every step; a piece stays in its core's cache; and a piece
// of a vmapped while loop ends as soon as its own members have.
#pragma once

#include "base/settings.h"
#include "ir/graph.h"

namespace nybble::opt {

ir::Region cut_loops(const ir::Region& graph, const Settings& settings);

}  // namespace nybble::opt
