#pragma once

#include "runtime/executable.h"
#include "schedule/schedule.h"

namespace nybble::runtime {

// For a schedule that measure_footprint() has accepted.
Cost estimate_cost(const schedule::Schedule& schedule);
// Of one run of a task, without its regions and without a guess at its time.
Cost estimate_own_cost(const schedule::ScheduledTask& task);

}  // namespace nybble::runtime
