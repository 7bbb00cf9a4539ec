#include "base/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/float_mode.h"

namespace nybble {
namespace {

// Waking a sleeper takes tens of microseconds, more than many loops last. A worker therefore
// watches for the next loop this long before it sleeps.
constexpr auto kWatchTime = std::chrono::microseconds(200);
// Between attempts to start a thread that the system has refused.
constexpr auto kRetryTime = std::chrono::seconds(1);
// More ranges than threads let a thread that started late hand over some of its share.
constexpr int64_t kRangesPerThread = 8;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

template <class Condition>
bool watch_for(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kWatchTime;
  do {
    for (int i = 0; i < 64; ++i) {
      if (condition()) return true;
      relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

// When the other cores are busy for a moment, the kernel wakes a worker on its waker's core, and
// takes many milliseconds to part them again. A mask without that core moves the worker at once.
void leave_cpu(int cpu) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(cpu, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace

class ThreadPool::Workers {
 public:
  explicit Workers(int threads) : shares_(threads) {}

  ~Workers() {
    stopping_ = true;
    generation_ += 2;
    generation_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  // False when another loop has the workers.
  bool try_run(int64_t count, FunctionRef<void(int64_t)> task) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    if (threads_.size() + 1 < shares_.size()) start_threads();
    const auto threads = static_cast<int64_t>(shares_.size());
    for (int64_t i = 0; i < threads; ++i) {
      shares_[i].next.store(ceil_div(count * i, threads), std::memory_order_relaxed);
      shares_[i].end = ceil_div(count * (i + 1), threads);
    }
    task_ = &task;
    caller_cpu_.store(sched_getcpu(), std::memory_order_relaxed);
    ++generation_;
    if (sleepers_ > 0) generation_.notify_all();
    drain(0);
    ++generation_;
    while (!watch_for([&] { return inside_ == 0; })) std::this_thread::yield();

    const std::exception_ptr error = std::exchange(error_, nullptr);
    failed_.store(false, std::memory_order_relaxed);
    busy_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end = 0;
  };

  void start_threads() noexcept {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_start_) return;
    try {
      for (size_t i = threads_.size() + 1; i < shares_.size(); ++i) {
        threads_.emplace_back([this, i] { work(i); });
      }
    } catch (const std::exception&) {
      // The shares of threads that could not start are stolen by the others.
      next_start_ = now + kRetryTime;
    }
  }

  void work(size_t self) {
    const IeeeFloatMode mode;
    for (uint32_t seen = 0; !stopping_;) {
      if (!watch_for([&] { return generation_ != seen; })) {
        ++sleepers_;
        generation_.wait(seen);
        --sleepers_;
      }
      seen = generation_;
      if (const int cpu = sched_getcpu(); cpu == caller_cpu_.load(std::memory_order_relaxed))
        leave_cpu(cpu);
      if (seen % 2 == 0) continue;
      ++inside_;
      if (generation_ == seen) drain(self);
      --inside_;
    }
  }

  void drain(size_t self) noexcept {
    try {
      for (size_t i = 0; i < shares_.size(); ++i) {
        Share& share = shares_[(self + i) % shares_.size()];
        while (share.next.load(std::memory_order_relaxed) < share.end) {
          const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
          if (index < share.end) (*task_)(index);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  std::vector<Share> shares_;
  std::vector<std::thread> threads_;
  std::chrono::steady_clock::time_point next_start_;
  std::atomic<bool> busy_;
  std::atomic<bool> failed_;
  std::exception_ptr error_;
  // Odd while a loop is open to workers.
  alignas(64) std::atomic<uint32_t> generation_;
  const FunctionRef<void(int64_t)>* task_ = nullptr;
  std::atomic<int> caller_cpu_;
  std::atomic<bool> stopping_;
  std::atomic<int> sleepers_;
  alignas(64) std::atomic<int> inside_;
};

ThreadPool::ThreadPool(int threads) : threads_(threads) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::parallel_for(int64_t count, FunctionRef<void(int64_t)> task) {
  if (count > 1 && threads_ > 1 && workers_.get(threads_).try_run(count, task)) return;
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
