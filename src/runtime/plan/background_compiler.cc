#include "runtime/plan/background_compiler.h"

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "base/float_mode.h"
#include "base/os/cpu_count.h"
#include "base/os/fork.h"
#include "base/os/threads.h"

namespace nybble::runtime {
namespace {

// Each keeps a compiler of some megabytes.
constexpr int kMaxThreads = 16;
// A thread this much nicer gets a quarter of a core that it shares with a busy one. With less, a
// loop of calls would stay in the interpreter for long, and lose more than it was spared.
constexpr int kNiceness = 5;

class BackgroundCompiler {
 public:
  bool add(std::span<const CompileRequest> requests, int threads) {
    const std::lock_guard lock(mutex_);
    if (threads_ == 0 && !start_thread()) return false;
    wanted_threads_ = threads;
    for (const CompileRequest& request : requests) {
      queue_.push_back(request);
      std::ranges::push_heap(queue_, {}, &CompileRequest::profit);
    }
    return true;
  }

  void wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return threads_ == 0; });
  }

  void pause() {
    std::unique_lock lock(mutex_);
    ++pauses_;
    changed_.wait(lock, [&] { return compiling_ == 0; });
  }

  void resume() {
    const std::lock_guard lock(mutex_);
    --pauses_;
    changed_.notify_all();
  }

 private:
  // Needs the lock.
  bool start_thread() {
    const auto begin = [](void* self) -> void* {
      static_cast<BackgroundCompiler*>(self)->work();
      return nullptr;
    };
    if (!os::start_quiet_thread("nybble-compiler", 0, begin, this)) return false;
    ++threads_;
    return true;
  }

  // Half of the cores are left to the program.
  static int most_threads() try {
    return std::min(usable_cpus() / 2, kMaxThreads);
  } catch (const std::exception&) {
    return 1;
  }

  void work() {
    os::give_way(kNiceness);
    const IeeeFloatMode mode;
    const int limit = most_threads();
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return pauses_ == 0; });
      if (queue_.empty()) break;
      std::ranges::pop_heap(queue_, {}, &CompileRequest::profit);
      const std::weak_ptr<kernel::Kernel> next = std::move(queue_.back().kernel);
      queue_.pop_back();
      // The threads start each other, so that a caller pays for one at most.
      if (!queue_.empty() && threads_ < std::min(limit, wanted_threads_ / 2)) start_thread();
      ++compiling_;
      lock.unlock();
      if (const std::shared_ptr<kernel::Kernel> kernel = next.lock()) kernel->compile_aside();
      lock.lock();
      if (--compiling_ == 0) changed_.notify_all();
    }
    --threads_;
    changed_.notify_all();
  }

  std::mutex mutex_;  // Never held while compiling.
  std::condition_variable changed_;
  std::vector<CompileRequest> queue_;  // A heap.
  int wanted_threads_ = 1;
  int threads_ = 0;
  int compiling_ = 0;
  int pauses_ = 0;
};

// Neither exit() nor fork() may find a thread inside LLVM, and both wait only for the kernels that
// are under way. This is registered after the handlers of ForkSafeMutex, so it pauses before those
// keep a compiling thread from its locks. A child asks again for the kernels that it goes on using.
BackgroundCompiler& compiler() {
  static auto* const instance = [] {
    auto* made = new PerProcess<BackgroundCompiler>;
    made->get();
    const auto pause = [] { compiler().pause(); };
    if (std::atexit(pause) != 0) throw std::bad_alloc();
    around_forks(pause, [] { compiler().resume(); });
    return made;
  }();
  return instance->get();
}

}  // namespace

bool compile_in_background(std::span<const CompileRequest> requests, int threads) {
  return requests.empty() || compiler().add(requests, threads);
}

void wait_for_background_compiler() { compiler().wait(); }

BackgroundCompilerPause::BackgroundCompilerPause() { compiler().pause(); }

BackgroundCompilerPause::~BackgroundCompilerPause() { compiler().resume(); }

}  // namespace nybble::runtime
