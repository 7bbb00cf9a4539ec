#include "base/scratch_cache.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <utility>

#include "base/arithmetic.h"
#include "base/heap.h"
#include "base/idle_memory.h"
#include "base/os/fork.h"

namespace nybble {
namespace {

#if defined(NYBBLE_SANITIZED)  // A block with room to spare would hide an overrun.
constexpr int64_t kLargestKept = 0;
constexpr int64_t kSizeStep = 1;
constexpr int64_t kLeastLarge = INT64_MAX;
#else
constexpr int64_t kLargestKept = int64_t{2} << 20;
constexpr int64_t kSizeStep = 4096;
constexpr int64_t kLeastLarge = kLeastHeapBlock;
#endif
constexpr size_t kMostKept = 12;

ScratchBlock allocate(int64_t capacity) {
  void* data = capacity < kLeastLarge ? allocate_aligned(64, capacity) : heap_allocate(capacity);
  if (data == nullptr) fail(ErrorCode::ResourceExhausted, "no memory for {} bytes", capacity);
  return {data, capacity};
}

void discard(ScratchBlock block) {
  if (block.data == nullptr) return;
  block.capacity < kLeastLarge ? std::free(block.data) : heap_free(block.data, block.capacity);
}

// Scratch lives in scopes, so with a stack the same request meets the same block each time round.
// Small blocks add up to little, and stay for the thread's life.
class SmallBlocks {
 public:
  ~SmallBlocks() {
    while (count_ > 0) discard(pop());
  }

  ScratchBlock pop() { return count_ > 0 ? blocks_[--count_] : ScratchBlock(); }
  void push(ScratchBlock block) {
    if (count_ == kMostKept) return discard(block);
    blocks_[count_++] = block;
  }

 private:
  std::array<ScratchBlock, kMostKept> blocks_;
  size_t count_ = 0;
};

// A stack too, which any thread may empty. A block holds its own capacity while it is here.
class LargeBlocks {
 public:
  ScratchBlock pop() { return count_ > 0 ? take(blocks_[--count_]) : ScratchBlock(); }
  void push(ScratchBlock block) {
    if (count_ == kMostKept) return discard(block);
    blocks_[count_++] = new (block.data) int64_t(block.capacity);
    is_in_use.store(true, std::memory_order_relaxed);
    sweep_idle_memory_later();
  }
  void empty() {
    for (std::atomic<int64_t*>& slot : blocks_) discard(take(slot));
  }

  std::atomic<bool> is_in_use;
  LargeBlocks* next = nullptr;

 private:
  static ScratchBlock take(std::atomic<int64_t*>& slot) {
    int64_t* data = slot.exchange(nullptr);
    return {data, data != nullptr ? *data : 0};
  }

  std::array<std::atomic<int64_t*>, kMostKept> blocks_;
  size_t count_ = 0;
};

// Of all threads. Nothing is allocated under this mutex, since a failure would come back for it.
constinit ForkSafeMutex list_mutex;
LargeBlocks* first_in_list = nullptr;

class ThreadBlocks {
 public:
  ~ThreadBlocks() {
    if (large_ == nullptr) return;
    large_->empty();
    const std::scoped_lock lock(list_mutex);
    LargeBlocks** link = &first_in_list;
    while (*link != large_) link = &(*link)->next;
    *link = large_->next;
    delete std::exchange(large_, nullptr);
  }

  ScratchBlock pop(int64_t capacity) {
    if (capacity < kLeastLarge) return small_.pop();
    if (large_ == nullptr) {
      large_ = new LargeBlocks;
      const std::scoped_lock lock(list_mutex);
      large_->next = std::exchange(first_in_list, large_);
    }
    return large_->pop();
  }

  void push(ScratchBlock block) {
    if (block.capacity < kLeastLarge) return small_.push(block);
    large_ != nullptr ? large_->push(block) : discard(block);
  }

 private:
  SmallBlocks small_;
  // Not in the thread's own storage, which a forked child reuses while its list still leads there.
  LargeBlocks* large_ = nullptr;
};

thread_local ThreadBlocks thread_blocks;

}  // namespace

ScratchBlock take_scratch(int64_t size) {
  if (size == 0) return {};
  const int64_t capacity = round_up(size, kSizeStep);
  if (capacity <= kLargestKept) {
    const ScratchBlock kept = thread_blocks.pop(capacity);
    if (kept.capacity >= capacity) return kept;
    discard(kept);
  }
  return allocate(capacity);
}

void return_scratch(ScratchBlock block) noexcept {
  if (block.data == nullptr) return;
  block.capacity <= kLargestKept ? thread_blocks.push(block) : discard(block);
}

bool sweep_scratch() noexcept {
  const std::scoped_lock lock(list_mutex);
  bool keeps_some = false;
  for (LargeBlocks* blocks = first_in_list; blocks != nullptr; blocks = blocks->next) {
    if (blocks->is_in_use.exchange(false)) {
      keeps_some = true;
    } else {
      blocks->empty();
    }
  }
  return keeps_some;
}

void release_scratch() noexcept {
  const std::scoped_lock lock(list_mutex);
  for (LargeBlocks* blocks = first_in_list; blocks != nullptr; blocks = blocks->next) {
    blocks->empty();
  }
}

}  // namespace nybble
