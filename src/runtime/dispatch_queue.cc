#include "runtime/dispatch_queue.h"

#include <pthread.h>

#include <condition_variable>
#include <cstdlib>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

#include "runtime/spare_threads.h"

namespace nybble::runtime {
namespace {

constexpr int kMaxWaiting = 32;

// A task must not wait for the queue, which would be to wait for itself.
thread_local bool is_draining = false;

// Made ahead of time, so that joining the queue allocates nothing and cannot fail.
using Tasks = std::list<std::function<void()>>;

class DispatchQueue {
 public:
  void wait_for_room() {
    std::unique_lock lock(mutex_);
    progress_.wait(lock, [&] { return std::ssize(ready_) + blocked_ < kMaxWaiting || is_idle(); });
  }

  void count_blocked() {
    const std::lock_guard lock(mutex_);
    ++blocked_;
  }

  void push(Tasks& task) {
    std::unique_lock lock(mutex_);
    --blocked_;
    ready_.splice(ready_.end(), task);
    if (std::exchange(busy_, true)) return;
    lock.unlock();
    try {
      run_on_spare_thread([this] { drain(); });
    } catch (const std::exception&) {
      drain();
    }
  }

  void wait() {
    std::unique_lock lock(mutex_);
    progress_.wait(lock, [&] { return is_idle(); });
  }

 private:
  bool is_idle() const { return !busy_ || is_draining; }

  void drain() {
    is_draining = true;
    std::unique_lock lock(mutex_);
    while (!ready_.empty()) {
      std::function<void()> task = std::move(ready_.front());
      ready_.pop_front();
      lock.unlock();
      std::exchange(task, nullptr)();
      lock.lock();
      progress_.notify_all();
    }
    is_draining = busy_ = false;
    progress_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable progress_;
  Tasks ready_;
  int blocked_ = 0;  // Tasks whose start has not happened.
  bool busy_ = false;
};

// A program that is still running must not see the process torn down around it. A forked child
// has no thread to wait for, and starts anew.
DispatchQueue& queue() {
  alignas(DispatchQueue) static std::byte place[sizeof(DispatchQueue)];
  static DispatchQueue* const instance = [] {
    std::atexit(wait_for_dispatched);
    pthread_atfork(nullptr, nullptr, [] { new (place) DispatchQueue; });
    return new (place) DispatchQueue;
  }();
  return *instance;
}

}  // namespace

void dispatch_after(const Event& start, std::function<void()> task) {
  queue().wait_for_room();
  const auto tasks = std::make_shared<Tasks>();
  tasks->push_back(std::move(task));
  start.on_ready([tasks](const std::exception_ptr& /*error*/) { queue().push(*tasks); });
  queue().count_blocked();  // Only now, since on_ready() may fail.
}

void wait_for_dispatched() { queue().wait(); }

}  // namespace nybble::runtime
