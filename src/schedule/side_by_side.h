// Finds independent tasks that are each too narrow to occupy the threads, such as small loops, and
// brings them together to run side by side. Everything else keeps its order.
#pragma once

#include "schedule/schedule.h"

namespace nybble::schedule {

// Reorders the tasks and sets `is_beside_next`. Lifetimes are planned afterwards.
void group_side_by_side(Schedule& schedule);

}  // namespace nybble::schedule
