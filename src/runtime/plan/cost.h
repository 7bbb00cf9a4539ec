#pragma once

#include "runtime/executable.h"
#include "schedule/schedule.h"

namespace nybble::runtime {

// For a schedule that measure_footprint() has accepted.
Cost estimate_cost(const schedule::Schedule& schedule);

}  // namespace nybble::runtime
