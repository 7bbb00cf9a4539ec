#pragma once

#include "schedule/schedule.h"

namespace nybble::schedule {

// A guess at a task in native code. The ratio of the two is how many threads it can feed.
struct Workload {
  double total_ns = 0;   // On one thread.
  double serial_ns = 0;  // On any number.
};

Workload estimate_workload(const ScheduledTask& task);

}  // namespace nybble::schedule
