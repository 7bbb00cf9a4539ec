// A whole While over small arrays as one kernel, with no dispatch between its steps. Scalars live
// in registers, and the other temporaries in one block of scratch memory.
#pragma once

#include <optional>
#include <vector>

#include "base/function_ref.h"
#include "base/memory.h"
#include "kernel/code/code.h"
#include "schedule/schedule.h"

namespace nybble::schedule {

// Its arguments are the loop's operands, the scratch block, a Stops, and the constants. Call it
// when the condition holds. It updates the carried arrays in place for at most `end` iterations,
// and leaves the condition in the first byte of the scratch block.
struct LoopKernel {
  // Long inner loops ask this about once in a millisecond. Once it is true it must stay so: they
  // end early, and the results mean nothing. It must not throw.
  using Stops = FunctionRef<bool()>;

  kernel::Code code;
  std::vector<Memory> constants;
  int64_t scratch_bytes = 0;
  int64_t longest_stretch = 1;  // The iterations of about a millisecond.
  double native_ns = 0;         // For one iteration.
  double interpreted_ns = 0;
};

// Nothing if the loop calls a routine, or is better run task by task.
std::optional<LoopKernel> make_loop_kernel(const ScheduledTask& loop);

}  // namespace nybble::schedule
