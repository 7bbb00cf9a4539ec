// The allocator of arrays below kLeastHeapBlock. A program frees and makes them at every task, and
// the host's malloc can take longer over that than the tasks do.
#pragma once

#include <array>
#include <cstdint>

namespace nybble {

// Null when the system has no memory.
void* small_allocate(int64_t size);
void small_free(void* data, int64_t size) noexcept;

// While one exists, its thread keeps the blocks that it frees, to use them again.
class SmallBlockReuse {
 public:
  SmallBlockReuse();
  ~SmallBlockReuse();
  SmallBlockReuse(const SmallBlockReuse&) = delete;
  SmallBlockReuse& operator=(const SmallBlockReuse&) = delete;

 private:
  friend void* small_allocate(int64_t size);
  friend void small_free(void* data, int64_t size) noexcept;

  struct Free {
    Free* next;
  };
  static constexpr int kSizes = 64;

  bool is_outermost_;  // Only that one keeps any.
  int64_t bytes_ = 0;
  std::array<Free*, kSizes> lists_;
};

}  // namespace nybble
