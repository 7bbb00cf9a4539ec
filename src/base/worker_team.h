// The threads behind a ThreadPool, and the way that loops reach them: with no lock, no queue and no
// allocation.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <optional>
#include <thread>
#include <vector>

#include "base/function_ref.h"
#include "base/os/threads.h"

namespace nybble {

// While this lives, its thread calls `chore` at least every 50 milliseconds of waiting for the end
// of a loop. The chore must not throw.
class WhileWaiting {
 public:
  explicit WhileWaiting(FunctionRef<void()> chore);
  ~WhileWaiting();
  WhileWaiting(const WhileWaiting&) = delete;
  WhileWaiting& operator=(const WhileWaiting&) = delete;

 private:
  FunctionRef<void()> chore_;
  void* outer_;
};

class WorkerTeam {
 public:
  // `threads` counts the caller. A worker starts when a loop can first feed it, and runs on `cpus`.
  WorkerTeam(int threads, const os::CpuSet& cpus);
  ~WorkerTeam();

  // As ThreadPool::parallel_for. False, with nothing done, if the caller has to run the loop alone.
  bool try_run(int64_t count, FunctionRef<void(int64_t)> task);

 private:
  using LoopSet = uint64_t;  // A bit for each of `loops_`.

  // One thread's part of a loop: the next task, the end, and a serial number of the loop.
  struct alignas(64) Share {
    std::atomic<uint64_t> tasks;
  };

  // Where a thread sleeps. A ring that comes late or twice does no harm.
  struct alignas(64) Bell {
    std::atomic<uint32_t> rings;

    void ring();
  };

  // These are reused and never freed, so any thread may look at one at any time, and its caller
  // waits only for those that have claimed a task. Only they may touch what is not atomic.
  struct alignas(64) Loop {
    std::atomic<int64_t> unfinished;
    std::atomic<int> width;         // The shares in use.
    std::atomic<bool> failed;       // The tasks that have not begun are skipped.
    std::atomic<LoopSet> ancestry;  // Itself, and the loops inside whose tasks it runs.
    std::optional<FunctionRef<void(int64_t)>> task;
    std::exception_ptr error;
    uint16_t serial = 0;
    alignas(64) LoopSet bit = 0;
    Share* shares = nullptr;
    Bell bell;
  };

  Loop* take_loop();
  void prepare(Loop& loop, int64_t count);
  void announce(uint64_t change, LoopSet ancestors);
  void await(Loop& loop);
  bool has_open_loop_inside(const Loop& loop, uint64_t news) const;
  bool help(int self, LoopSet within, uint64_t news);
  template <class Condition>
  bool drain(Loop& loop, int self, LoopSet within, const Condition& leaves) noexcept;
  void start_workers(int count) noexcept;
  void wake_workers();
  void work(int self);

  const int threads_;
  const os::CpuSet cpus_;
  std::vector<Share> shares_;
  std::vector<Bell> bells_;                    // By thread. Workers count from 1.
  std::vector<std::atomic<uint64_t>> asleep_;  // A bit for each thread.
  std::atomic<LoopSet> sleeping_callers_;
  std::atomic<bool> stopping_;
  std::array<Loop, 32> loops_;

  // What idle threads watch, in one word since each write costs them a cache miss: the loops that
  // are open, the demand, and a count of announcements. The demand is how many workers the loops
  // can feed. Those with higher numbers stay out.
  alignas(64) std::atomic<uint64_t> news_;
  std::atomic<int> caller_cpu_;

  alignas(64) std::atomic<LoopSet> taken_;
  std::atomic<int> started_;
  std::atomic<bool> is_starting_;  // Guards the rest.
  std::vector<std::thread> workers_;
  std::chrono::steady_clock::time_point next_start_;
};

}  // namespace nybble
