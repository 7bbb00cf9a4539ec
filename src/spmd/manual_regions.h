// Under GSPMD's annotations, the work of each device has no body of its own: it is whatever lies
// between the marks that split arrays and those that join them.
#pragma once

#include "ir/graph.h"

namespace nybble::spmd {

// Moves every op whose result depends on the device into a per-device body, as partition() expects.
// Work that is the same on all devices stays outside, and runs once.
ir::Region outline_manual_regions(const ir::Graph& graph);

}  // namespace nybble::spmd
