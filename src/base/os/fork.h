// A forked child has one thread, and whatever the others were doing stays half done in it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

namespace nybble {

// The number of forks between the first process and this one. Threads that were started at
// another number do not exist here.
uint32_t fork_depth();

// Has fork() call these in the parent, before it locks any ForkSafeMutex and after it frees them.
void around_forks(void (*before)(), void (*after)());

// fork() waits while any of these is locked, so a child finds them all free. Never call the host
// while holding one.
class ForkSafeMutex {
 public:
  void lock();
  bool try_lock();
  void unlock();

 private:
  std::mutex mutex_;
  size_t lane_ = 0;  // Of its holder.
};

// Holds something that has threads. A forked child makes its own, and never touches its parent's,
// whose locks may be held and whose threads could not be joined.
template <class T>
class PerProcess {
 public:
  ~PerProcess() {
    if (const Made* made = made_; is_ours(made)) delete made;
  }

  // The arguments are for the constructor, if this is the first call in this process.
  template <class... Args>
  T& get(const Args&... args) {
    Made* present = made_.load(std::memory_order_acquire);
    if (is_ours(present)) return present->value;
    std::unique_ptr<Made> fresh(new Made{T(args...)});
    return (made_.compare_exchange_strong(present, fresh.get()) ? fresh.release() : present)->value;
  }

 private:
  struct Made {
    T value;
    uint32_t depth = fork_depth();
  };

  static bool is_ours(const Made* made) { return made != nullptr && made->depth == fork_depth(); }

  std::atomic<Made*> made_ = nullptr;
};

}  // namespace nybble
