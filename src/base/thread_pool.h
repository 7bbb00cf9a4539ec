#pragma once

#include <cstdint>
#include <optional>

#include "base/function_ref.h"
#include "base/os/fork.h"

namespace nybble {

// Runs parallel loops with no lock and no allocation. The caller works too. Each thread owns
// the same share of every loop, which keeps its cache warm, and steals when that is done.
class ThreadPool {
 public:
  // `threads` counts the caller, and work is cut for that many. Workers start with the first loop
  // that needs them, as far as there are cores.
  explicit ThreadPool(int threads);
  // For studying how work divides: this starts no threads, and hands each loop to `stand_in`.
  using StandIn = FunctionRef<void(int64_t count, FunctionRef<void(int64_t)> task)>;
  ThreadPool(int threads, StandIn stand_in);
  ~ThreadPool();

  int threads() const { return threads_; }

  // Calls task(0) to task(count - 1), and rethrows an exception from any. Several callers and
  // nested loops share the workers. Tasks may run in turn, so none may wait for another.
  void parallel_for(int64_t count, FunctionRef<void(int64_t)> task);

  // Calls task(begin, end) on ranges that cover [0, count) and, but for the last, are multiples
  // of `grain`: the least work worth handing to another thread, about 5 microseconds of it.
  void parallel_ranges(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> task);

 private:
  class Workers;

  int threads_;
  std::optional<StandIn> stand_in_;
  PerProcess<Workers> workers_;
};

}  // namespace nybble
