#include "base/thread_pool.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/timeline.h"
#include "base/worker_team.h"

namespace nybble {
namespace {

// More ranges than threads let a thread that started late hand over some of its share.
constexpr int64_t kRangesPerThread = 8;

// Those of this thread and, if they are too few, those of the main thread.
os::CpuSet cpus_for(int threads) {
  os::CpuSet cpus = os::CpuSet::of_this_thread();
  if (cpus.count() < threads) cpus.add(os::CpuSet::of_main_thread());
  return cpus;
}

// A profile shows the caller's span on each thread that helps with it.
bool share(WorkerTeam& team, int64_t count, FunctionRef<void(int64_t)> task) {
  const Span* helped = Recording::is_any_on() ? Span::innermost() : nullptr;
  if (helped == nullptr) return team.try_run(count, task);
  return team.try_run(count, [&](int64_t index) {
    std::optional<Span> span;
    if (Span::innermost() != helped) span.emplace(helped);
    task(index);
  });
}

}  // namespace

// Threads beyond the cores could only take turns, and each would hold up its loop while it waited.
class ThreadPool::Workers : public WorkerTeam {
 public:
  explicit Workers(int threads) : Workers(threads, cpus_for(threads)) {}

 private:
  Workers(int threads, const os::CpuSet& cpus)
      : WorkerTeam(cpus.count() > 0 ? std::min(threads, cpus.count()) : threads, cpus) {}
};

ThreadPool::ThreadPool(int threads) : threads_(threads) {
  // The workers' cores are chosen now, since the first caller may be pinned to one.
  if (threads > 1) workers_.get(threads);
}

ThreadPool::ThreadPool(int threads, StandIn stand_in) : threads_(threads), stand_in_(stand_in) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::parallel_for(int64_t count, FunctionRef<void(int64_t)> task) {
  if (count > 1 && stand_in_) return (*stand_in_)(count, task);
  if (count > 1 && threads_ > 1 && share(workers_.get(threads_), count, task)) return;
  for (int64_t index = 0; index < count; ++index) task(index);
}

void ThreadPool::parallel_ranges(int64_t count, int64_t grain,
                                 FunctionRef<void(int64_t, int64_t)> task) {
  if (count == 0) return;
  grain = std::max<int64_t>(grain, 1);
  if (threads_ == 1 || count < 2 * grain) return task(0, count);
  const int64_t grains = ceil_div(count, grain);
  int64_t ranges = std::min(grains, threads_ * kRangesPerThread);
  if (ranges > threads_) ranges -= ranges % threads_;
  parallel_for(ranges, [&](int64_t range) {
    task(grains * range / ranges * grain, std::min(count, grains * (range + 1) / ranges * grain));
  });
}

}  // namespace nybble
