#include "runtime/spare_threads.h"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/os/fork.h"

namespace nybble::runtime {
namespace {

constexpr auto kIdleLifetime = std::chrono::seconds(10);

class SpareThreads {
 public:
  void run(std::function<void()> task) {
    std::unique_lock lock(mutex_);
    if (idle_ > tasks_.size()) {
      tasks_.push_back(std::move(task));
      lock.unlock();
      return wake_.notify_one();
    }
    lock.unlock();
    try {
      std::thread(&SpareThreads::work, this, std::move(task)).detach();
    } catch (const std::system_error& error) {
      fail(ErrorCode::ResourceExhausted, "cannot start a thread: {}", error.what());
    }
  }

 private:
  void work(std::function<void()> task) {
    const IeeeFloatMode mode;
    while (true) {
      std::exchange(task, nullptr)();
      std::unique_lock lock(mutex_);
      ++idle_;
      const bool has_task = wake_.wait_for(lock, kIdleLifetime, [&] { return !tasks_.empty(); });
      --idle_;
      if (!has_task) return;
      task = std::move(tasks_.front());
      tasks_.pop_front();
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<void()>> tasks_;
  size_t idle_ = 0;
};

}  // namespace

void run_on_spare_thread(std::function<void()> task) {
  // Never destroyed, because its threads outlive main().
  static auto* const threads = new PerProcess<SpareThreads>;
  threads->get().run(std::move(task));
}

}  // namespace nybble::runtime
