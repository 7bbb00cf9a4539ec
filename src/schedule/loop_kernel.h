// A whole While over small arrays as one kernel, with no dispatch between its steps. Scalars live
// in registers, and the other temporaries in one block of scratch memory. For a routine, a foreign
// function or a kernel that deserves threads, it calls out.
#pragma once

#include <optional>
#include <vector>

#include "base/memory.h"
#include "kernel/code/code.h"
#include "schedule/schedule.h"

namespace nybble::schedule {

// Its arguments are the loop's operands, the scratch block, a kernel::CallOut, and the constants.
// Call it when the condition holds. It updates the carried arrays in place for at most `end`
// iterations, and leaves the condition in the first byte of the scratch block.
//
// It calls out with the position of an outside task, or, from a long inner loop about once in a
// millisecond, with kNoTask. The answer is 0 if it is to stop, and must then stay so: inner loops
// end early, and the results mean nothing.
struct LoopKernel {
  static constexpr int64_t kNoTask = -1;

  struct OutsideTask {
    const ScheduledTask* task;
    int64_t addresses;  // Where in scratch those of its inputs and then its outputs are.
    double repeats;     // In one iteration.
  };

  std::vector<OutsideTask> outside_tasks;
  kernel::Code code;
  std::vector<Memory> constants;
  int64_t scratch_bytes = 0;
  int64_t longest_stretch = 1;  // The iterations of about a millisecond.
  double native_ns = 0;         // For one iteration.
  double interpreted_ns = 0;
  bool has_open_loops = false;  // Inner ones of unknown length, so an iteration may take any time.
};

// Nothing if the loop is better run task by task.
std::optional<LoopKernel> make_loop_kernel(const ScheduledTask& loop);

}  // namespace nybble::schedule
