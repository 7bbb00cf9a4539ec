#include "scaling/hand_offs.h"

#include <atomic>
#include <thread>

#include "base/error.h"
#include "base/os/cpu_count.h"
#include "base/thread_pool.h"
#include "scaling/timing.h"

namespace nybble::scaling {
namespace {

constexpr int kRuns = 51;
constexpr int kPasses = 2000;

// Two tasks pass a counter to and fro. Neither can end alone, so they run on two threads.
double seconds_to_pass(ThreadPool& pool, int passes) {
  std::atomic<int> counter = 0;
  const Clock::time_point start = Clock::now();
  pool.parallel_for(2, [&](int64_t task) {
    for (auto turn = static_cast<int>(1 - task); turn < passes; turn += 2) {
      while (counter != turn) continue;
      counter = turn + 1;
    }
    while (counter < passes) continue;
  });
  return seconds_since(start);
}

}  // namespace

HandOffs measure_hand_offs() {
  require(usable_cpus() >= 2, "hand-offs can only be measured on two cores or more");
  ThreadPool pool(2);
  return {.line = median_of(kRuns, [&] { return seconds_to_pass(pool, kPasses) / kPasses; }),
          .wake = median_of(kRuns, [&] {
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
            return seconds_to_pass(pool, 1);
          })};
}

}  // namespace nybble::scaling
