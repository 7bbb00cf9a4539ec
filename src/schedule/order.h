// Orders tasks to keep memory low and updates in place. They follow the program's own order,
// except that a task that frees as much as it allocates runs as soon as it can, and an update
// waits for the other readers of its target.
#pragma once

#include "ir/graph.h"
#include "schedule/task.h"

namespace nybble::schedule {

Tasks order_tasks(const ir::Graph& graph, Tasks tasks);

}  // namespace nybble::schedule
