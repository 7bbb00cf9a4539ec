// The kernel of a loop or a bundle, with the tasks that it calls out for.
#pragma once

#include "runtime/plan/outside_step.h"

namespace nybble::runtime {

class JoinedTasks {
 public:
  JoinedTasks(schedule::JoinedKernel kernel, const Settings& settings);

  const KernelCall& call() const { return call_; }
  bool calls_out() const { return !outside_.empty(); }
  void forecast(Forecast& forecast, double steps) const;

  // Takes so many steps, and tells whether a loop goes on.
  using Advance = FunctionRef<bool(int64_t steps)>;
  // `array` gives the address of each of the kernel's own operands.
  void run(size_t arrays, FunctionRef<std::byte*(size_t)> array, const Context& context,
           FunctionRef<void(Advance)> drive) const;

 private:
  void share_out(Span& span) const;

  std::vector<Memory> constants_;
  int64_t scratch_bytes_;
  KernelCall call_;
  std::vector<OutsideStep> outside_;
  std::vector<std::pair<TaskLabel, double>> members_;
};

// Its slots are the bundle's inputs and outputs.
std::unique_ptr<Step> make_bundle_step(const ir::Graph& graph, const schedule::Bundle& bundle,
                                       Slots slots, const Settings& settings);

}  // namespace nybble::runtime
