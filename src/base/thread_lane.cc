#include "base/thread_lane.h"

#include <atomic>
#include <cstdint>

#include "base/os/threads.h"

namespace nybble {

size_t thread_lane() noexcept {
  static const os::ThreadSlot kNumber;
  static std::atomic<uintptr_t> threads;
  auto number = reinterpret_cast<uintptr_t>(kNumber.get());
  if (number == 0) {
    number = ++threads;
    if (!kNumber.set(reinterpret_cast<void*>(number))) return 0;
  }
  return number % kThreadLanes;
}

}  // namespace nybble
