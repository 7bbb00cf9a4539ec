#pragma once

#include "passes/schedule/schedule.h"
#include "runtime/executable.h"

namespace nybble::runtime {

Footprint measure_footprint(const passes::Schedule& schedule);

}  // namespace nybble::runtime
