// A forked child has one thread, and whatever the others were doing stays half done in it.
#pragma once

#include <cstdint>
#include <mutex>

namespace nybble {

// The number of forks between the first process and this one. Threads that were started at
// another number do not exist here.
uint32_t fork_depth();

// fork() waits while any of these is locked, so a child finds them all free. Never call the host
// while holding one.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

}  // namespace nybble
