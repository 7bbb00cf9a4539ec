// Which arrays pass through a Case in the memory that they came in.
#pragma once

#include "schedule/schedule.h"

namespace nybble::schedule {

// For each output of a Case, the input whose memory it keeps if some branch makes every update in
// place, or kernel::kNone. An input serves one output.
std::vector<int> origins_of_case(const ScheduledTask& task);

}  // namespace nybble::schedule
