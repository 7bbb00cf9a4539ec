#pragma once

#include "runtime/executable.h"
#include "scaling/trace.h"

namespace nybble::scaling {

// Runs a program on this thread alone, cut as it would be for the machine. Each time is the median
// of `runs`. The executable's settings must have `watches_tasks`.
Trace record(const runtime::Executable& executable, const std::vector<Memory>& arguments,
             const Machine& machine, int runs);

}  // namespace nybble::scaling
