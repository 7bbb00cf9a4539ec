// LLVM cannot be unwound from a failed allocation: it aborts, or leaves a lock held. So memory is
// set aside before it starts. Any allocation of ours that fails releases that and all idle memory,
// and is tried again.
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

  // False if that has been done before.
  bool release();

 private:
  void* pages_;
  int64_t size_;
};

}  // namespace nybble::kernel
