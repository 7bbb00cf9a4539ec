// A whole While over small arrays, or a Bundle, as one kernel with no dispatch between its tasks.
// Scalars live in registers, and the other temporaries in one block of scratch memory. For a
// routine, a foreign function or a kernel that deserves threads, it calls out.
#pragma once

#include <optional>
#include <vector>

#include "base/memory.h"
#include "kernel/code/code.h"
#include "schedule/bundle.h"

namespace nybble::schedule {

// Its arguments are its operands, the scratch block, a kernel::CallOut, and the constants. It
// leaves in the first byte of the scratch block whether it is to be called again.
//
// It calls out with the position of an outside task, or, from a long inner loop about once in a
// millisecond, with kNoTask. The answer is 0 if it is to stop, and must then stay so: inner loops
// end early, and the results mean nothing.
struct JoinedKernel {
  static constexpr int64_t kNoTask = -1;

  struct OutsideTask {
    const ScheduledTask* task;
    int64_t addresses;  // Where in scratch those of its inputs and then its outputs are.
    double repeats;     // In one iteration.
  };

  std::vector<OutsideTask> outside_tasks;
  // The kernels within it, each with its part of `native_ns`.
  std::vector<std::pair<const ScheduledTask*, double>> members;
  kernel::Code code;
  std::vector<Memory> constants;
  int64_t scratch_bytes = 0;
  int64_t longest_stretch = 1;  // The iterations of about a millisecond.
  double native_ns = 0;         // For one iteration.
  double interpreted_ns = 0;
  bool has_open_loops = false;  // Inner ones of unknown length, so an iteration may take any time.
};

// Call it when the condition holds. It updates the carried arrays in place, for at most `end`
// iterations. Nothing if the loop is better run task by task.
std::optional<JoinedKernel> make_loop_kernel(const ScheduledTask& loop);
// Its operands are the inputs and then the outputs.
JoinedKernel make_bundle_kernel(const ir::Graph& graph, const Bundle& bundle);

}  // namespace nybble::schedule
