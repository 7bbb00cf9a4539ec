#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/plan/step.h"

namespace nybble::runtime {

// A schedule, ready to run. Each array is released after its last reader, and the allocator hands
// the same memory to the next array while it is still in cache.
class Plan {
 public:
  // Parameters from `first_invariant` on stay in the frame for the next run.
  Plan(const schedule::Schedule& schedule, const Settings& settings,
       size_t first_invariant = SIZE_MAX);

  // The caller puts the parameters in the first slots.
  Frame new_frame() const;
  void run(Frame& frame, const Context& context) const;
  // Take each result once, in order.
  Memory take_result(Frame& frame, size_t index) const { return results_.take(frame, index); }

  void forecast(Forecast& forecast, double runs) const;

 private:
  struct Entry {
    std::unique_ptr<Step> step;
    std::vector<int> released;
  };

  int slot_count_ = 0;
  std::vector<std::pair<int, Memory>> constants_;
  std::vector<int> unused_parameters_;
  std::vector<Entry> entries_;
  Slots results_;
};

}  // namespace nybble::runtime
