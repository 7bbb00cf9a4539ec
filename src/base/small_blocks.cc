#include "base/small_blocks.h"

#include <cstdlib>
#include <new>
#include <utility>

#include "base/arithmetic.h"
#include "base/os/threads.h"

namespace nybble {
namespace {

#if defined(NYBBLE_SANITIZED)  // Reuse, and room to spare, would hide faults.
constexpr int64_t kLargestKept = 0;
#else
constexpr int64_t kLargestKept = 33 << 10;
#endif
constexpr int64_t kMostKeptBytes = 1 << 20;
constexpr int64_t kFineStep = 64;
constexpr int64_t kCoarseStep = 1024;

int64_t capacity_for(int64_t size) {
  return round_up(size, size <= kCoarseStep ? kFineStep : kCoarseStep);
}

int64_t list_for(int64_t capacity) {
  return capacity <= kCoarseStep ? capacity / kFineStep
                                 : kCoarseStep / kFineStep + capacity / kCoarseStep;
}

const os::ThreadSlot& slot() {
  static const os::ThreadSlot kSlot;
  return kSlot;
}

SmallBlockReuse* current() { return static_cast<SmallBlockReuse*>(slot().get()); }

}  // namespace

SmallBlockReuse::SmallBlockReuse() : is_outermost_(current() == nullptr && slot().set(this)) {
  if (is_outermost_) lists_.fill(nullptr);
}

SmallBlockReuse::~SmallBlockReuse() {
  if (!is_outermost_) return;
  slot().set(nullptr);
  for (Free* block : lists_) {
    while (block != nullptr) std::free(std::exchange(block, block->next));
  }
}

void* small_allocate(int64_t size) {
  if (size > kLargestKept) return std::malloc(size);
  const int64_t capacity = capacity_for(size);
  SmallBlockReuse* reuse = current();
  if (reuse == nullptr || reuse->lists_[list_for(capacity)] == nullptr)
    return std::malloc(capacity);
  SmallBlockReuse::Free*& first = reuse->lists_[list_for(capacity)];
  reuse->bytes_ -= capacity;
  return std::exchange(first, first->next);
}

void small_free(void* data, int64_t size) noexcept {
  SmallBlockReuse* reuse = size > kLargestKept ? nullptr : current();
  if (reuse == nullptr || reuse->bytes_ > kMostKeptBytes) return std::free(data);
  const int64_t capacity = capacity_for(size);
  SmallBlockReuse::Free*& first = reuse->lists_[list_for(capacity)];
  reuse->bytes_ += capacity;
  first = new (data) SmallBlockReuse::Free{first};
}

}  // namespace nybble
