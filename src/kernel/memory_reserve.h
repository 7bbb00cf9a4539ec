// LLVM cannot be unwound from a failed allocation: it aborts, or leaves a lock held. So memory is
// set aside before it starts, and an allocation that fails is tried again once that has been
// released.
#pragma once

#include <cstdint>

namespace nybble::kernel {

// Serves the allocations of this thread while it lives.
class MemoryReserve {
 public:
  // Fails with ResourceExhausted.
  explicit MemoryReserve(int64_t size);
  ~MemoryReserve();
  MemoryReserve(const MemoryReserve&) = delete;
  MemoryReserve& operator=(const MemoryReserve&) = delete;
};

}  // namespace nybble::kernel
