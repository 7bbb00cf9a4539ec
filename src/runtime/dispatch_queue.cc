#include "runtime/dispatch_queue.h"

#include <pthread.h>

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "runtime/spare_threads.h"

namespace nybble::runtime {
namespace {

constexpr int kMaxUnfinished = 32;

// A task must not wait for the queue, which would be to wait for itself.
thread_local bool is_draining = false;

class DispatchQueue {
 public:
  void admit() {
    std::unique_lock lock(mutex_);
    progress_.wait(lock, [&] { return unfinished_ < kMaxUnfinished || !busy_ || is_draining; });
    ++unfinished_;
  }

  void push(std::function<void()> task) {
    std::unique_lock lock(mutex_);
    ready_.push_back(std::move(task));
    if (std::exchange(busy_, true)) return;
    lock.unlock();
    try {
      run_on_spare_thread([this] { drain(); });
    } catch (const Error&) {
      drain();
    }
  }

  void wait() {
    std::unique_lock lock(mutex_);
    progress_.wait(lock, [&] { return !busy_ || is_draining; });
  }

 private:
  void drain() {
    is_draining = true;
    std::unique_lock lock(mutex_);
    while (!ready_.empty()) {
      std::function<void()> task = std::move(ready_.front());
      ready_.pop_front();
      lock.unlock();
      std::exchange(task, nullptr)();
      lock.lock();
      if (unfinished_-- >= kMaxUnfinished) progress_.notify_all();
    }
    is_draining = busy_ = false;
    progress_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable progress_;
  std::deque<std::function<void()>> ready_;
  int unfinished_ = 0;
  bool busy_ = false;
};

// A program that is still running must not see the process torn down around it. A forked child
// has no thread to wait for, and starts anew.
DispatchQueue& queue() {
  static DispatchQueue* instance = [] {
    std::atexit(wait_for_dispatched);
    pthread_atfork(nullptr, nullptr, [] { instance = new DispatchQueue; });
    return new DispatchQueue;
  }();
  return *instance;
}

}  // namespace

void dispatch_after(const Event& start, std::function<void()> task) {
  queue().admit();
  start.on_ready([task = std::move(task)](const std::exception_ptr& /*error*/) mutable {
    queue().push(std::move(task));
  });
}

void wait_for_dispatched() { queue().wait(); }

}  // namespace nybble::runtime
