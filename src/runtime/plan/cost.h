#pragma once

#include "passes/schedule/schedule.h"
#include "runtime/executable.h"

namespace nybble::runtime {

// For a schedule that measure_footprint() has accepted.
Cost estimate_cost(const passes::Schedule& schedule);

}  // namespace nybble::runtime
