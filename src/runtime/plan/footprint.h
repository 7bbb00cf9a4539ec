#pragma once

#include "runtime/executable.h"
#include "schedule/schedule.h"

namespace nybble::runtime {

// Replays the memory plan. Refuses a program whose sizes could overflow a sum.
Footprint measure_footprint(const schedule::Schedule& schedule, int threads);

}  // namespace nybble::runtime
