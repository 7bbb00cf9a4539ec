#pragma once

#include "passes/schedule/schedule.h"
#include "runtime/executable.h"

namespace nybble::runtime {

// Replays the memory plan. Refuses a program whose sizes could overflow a sum.
Footprint measure_footprint(const passes::Schedule& schedule);

}  // namespace nybble::runtime
