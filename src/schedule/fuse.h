// Decides which values are stored, and which kernel computes each of the others.
//
// One sweep runs from the results to the parameters. Every value collects its uses: which group
// wants it, and at which elements. A value wanted once, or cheap to repeat, is computed in line.
// Any other is stored: by the earliest kernel that wants it, if that one visits all of its elements
// in order, or else by a kernel of its own.
#pragma once

#include "ir/graph.h"
#include "schedule/task.h"

namespace nybble::schedule {

// The tasks are in no order. Without `optimize`, nearly every op is a task of its own.
Tasks fuse(const ir::Graph& graph, bool optimize);

}  // namespace nybble::schedule
