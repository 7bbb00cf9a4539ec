#include "runtime/dispatch_queue.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <cstdlib>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

#include "base/os/fork.h"
#include "base/thread_lane.h"
#include "runtime/cancellation.h"
#include "runtime/host_signals.h"
#include "runtime/spare_threads.h"

namespace nybble::runtime {
namespace {

constexpr int kMaxUnfinished = 32;

// A task must not wait for the queue, which would be to wait for itself.
thread_local bool is_draining = false;

// Made ahead of time, so that joining the queue allocates nothing and cannot fail.
using Tasks = std::list<std::function<void()>>;

class DispatchQueue {
 public:
  // Waits for room, or an interrupt. Each task that is admitted is later pushed or withdrawn.
  void admit() {
    std::unique_lock lock(mutex_);
    wait_unless_interrupted(progress_, lock,
                            [&] { return unfinished_ < kMaxUnfinished || is_idle(); });
    ++unfinished_;
  }

  void withdraw() {
    const std::lock_guard lock(mutex_);
    count_finished();
  }

  void push(Tasks& task) {
    std::unique_lock lock(mutex_);
    ready_.splice(ready_.end(), task);
    if (std::exchange(busy_, true)) return;
    lock.unlock();
    try {
      run_on_spare_thread([this] { drain(); });
    } catch (const std::exception&) {
      drain();
    }
  }

  bool wait() {
    std::unique_lock lock(mutex_);
    return wait_unless_interrupted(progress_, lock, [&] { return is_idle(); });
  }

  bool is_busy() {
    const std::lock_guard lock(mutex_);
    return !is_idle();
  }

 private:
  bool is_idle() const { return !busy_ || is_draining; }

  void count_finished() {
    if (unfinished_-- == kMaxUnfinished) progress_.notify_all();
  }

  void drain() {
    is_draining = true;
    std::unique_lock lock(mutex_);
    while (!ready_.empty()) {
      std::function<void()> task = std::move(ready_.front());
      ready_.pop_front();
      lock.unlock();
      std::exchange(task, nullptr)();
      lock.lock();
      count_finished();
    }
    is_draining = busy_ = false;
    progress_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable progress_;
  Tasks ready_;
  int unfinished_ = 0;
  bool busy_ = false;
};

using Queues = std::array<DispatchQueue, kThreadLanes>;

// A program that is still running must not see the process torn down around it.
Queues& queues() {
  static auto* const instance = [] {
    auto* made = new PerProcess<Queues>;
    std::atexit([] {
      end_detached_calls();
      while (!wait_for_dispatched()) {
      }
    });
    return made;
  }();
  return instance->get();
}

}  // namespace

void dispatch_after(const Event& start, std::function<void()> task) {
  const auto tasks = std::make_shared<Tasks>();
  tasks->push_back(std::move(task));
  const size_t lane = thread_lane();
  queues()[lane].admit();
  try {
    start.on_ready(
        [tasks, lane](const std::exception_ptr& /*error*/) { queues()[lane].push(*tasks); });
  } catch (...) {
    queues()[lane].withdraw();
    throw;
  }
}

bool wait_for_own_dispatched() { return queues()[thread_lane()].wait(); }

// A program that ends may make one ready in a queue that was idle before.
bool wait_for_dispatched() {
  do {
    if (!std::ranges::all_of(queues(), &DispatchQueue::wait)) return false;
  } while (std::ranges::any_of(queues(), &DispatchQueue::is_busy));
  return true;
}

}  // namespace nybble::runtime
