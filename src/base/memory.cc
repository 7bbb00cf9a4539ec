#include "base/memory.h"

#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/heap.h"
#include "base/os/guard_pages.h"
#include "base/small_blocks.h"
#include "base/thread_lane.h"

namespace nybble {
namespace {

constexpr int64_t kAlignment = 64;

// A lane passes its changes on once they reach this, so the peak may miss as much of each.
constexpr int64_t kLargestUnreported = 16 << 10;

struct alignas(64) Unreported {
  std::atomic<int64_t> bytes;
};
std::array<Unreported, kThreadLanes> unreported;
std::atomic<int64_t> reported_bytes;
std::atomic<int64_t> peak_bytes_in_use;

void raise_peak(int64_t bytes) {
  if (bytes > peak_bytes_in_use.load(std::memory_order_relaxed))
    peak_bytes_in_use.store(bytes, std::memory_order_relaxed);
}

void account(int64_t change) {
  std::atomic<int64_t>& own = unreported[thread_lane()].bytes;
  if (std::abs(own.fetch_add(change, std::memory_order_relaxed) + change) < kLargestUnreported)
    return;
  const int64_t all = own.exchange(0, std::memory_order_relaxed);
  raise_peak(reported_bytes.fetch_add(all, std::memory_order_relaxed) + all);
}

int64_t bytes_in_use() {
  int64_t bytes = reported_bytes;
  for (const Unreported& lane : unreported) bytes += lane.bytes;
  return bytes;
}

Memory allocate_guarded(int64_t size, GuardSide side) {
  const auto pages = std::make_shared<GuardedPages>(size, side);
  Memory memory = Memory::borrow(pages->data(), size, true, [pages, size] { account(-size); });
  account(size);
  return memory;
}

}  // namespace

Memory Memory::allocate(int64_t size) {
  if (const GuardSide side = guarded_side(); side != GuardSide::None) {
    return allocate_guarded(size, side);
  }
  // The block sits in front of its data, so that an array costs one allocation.
  static constexpr int64_t kOverhead = sizeof(Block) + kAlignment;
  const auto destroy = [](Block* block) {
    const int64_t size = block->size;
    account(-size);
    size < kLeastHeapBlock ? small_free(block, size + kOverhead)
                           : heap_free(block, size + kOverhead);
  };

  void* start =
      size < kLeastHeapBlock ? small_allocate(size + kOverhead) : heap_allocate(size + kOverhead);
  if (start == nullptr) fail(ErrorCode::ResourceExhausted, "cannot allocate {} bytes", size);
  account(size);
  auto* block = new (start) Block{1, size, true, destroy};
  const int64_t data = round_up(reinterpret_cast<intptr_t>(block + 1), kAlignment);
  return {block, reinterpret_cast<std::byte*>(data), size};
}

Memory Memory::copy_of(const void* data, int64_t size) {
  Memory copy = allocate(size);
  if (size > 0) std::memcpy(copy.data(), data, size);
  return copy;
}

Memory Memory::borrow(void* data, int64_t size, bool writable, std::function<void()> on_release) {
  struct Borrowed : Block {
    std::function<void()> on_release;
  };
  const auto destroy = [](Block* block) {
    auto* borrowed = static_cast<Borrowed*>(block);
    if (borrowed->on_release) borrowed->on_release();
    delete borrowed;
  };
  return {new Borrowed{{1, size, writable, destroy}, std::move(on_release)},
          static_cast<std::byte*>(data), size};
}

Memory Memory::slice(int64_t offset, int64_t size) const {
  Memory part = *this;
  part.data_ += offset;
  part.size_ = size;
  return part;
}

void Memory::release() noexcept {
  if (block_->owners.load(std::memory_order_acquire) == 1 ||
      block_->owners.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    block_->destroy(block_);
  }
}

MemoryUsage memory_usage() {
  const int64_t now = bytes_in_use();
  raise_peak(now);
  return {now, peak_bytes_in_use.load()};
}

void reset_peak_memory_usage() { peak_bytes_in_use = bytes_in_use(); }

}  // namespace nybble
