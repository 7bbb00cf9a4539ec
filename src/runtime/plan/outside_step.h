#pragma once

#include "runtime/plan/step.h"
#include "schedule/joined_kernel.h"

namespace nybble::runtime {

// A task that a joined kernel calls out for, on arrays that the kernel owns.
class OutsideStep {
 public:
  OutsideStep(const schedule::JoinedKernel::OutsideTask& outside, const Settings& settings);

  void run(const std::byte* scratch, const Context& context) const;
  void forecast(Forecast& forecast, double iterations) const {
    if (step_) step_->forecast(forecast, iterations * outside_.repeats);
  }

 private:
  schedule::JoinedKernel::OutsideTask outside_;
  TaskLabel label_;
  const ir::Routine* routine_ = nullptr;  // One needs no step: it writes those arrays itself.
  std::vector<int64_t> bytes_;            // Of each input, and then each output.
  std::unique_ptr<Step> step_;
};

}  // namespace nybble::runtime
