#include "base/heap.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <thread>

#include "base/arena.h"
#include "base/arithmetic.h"
#include "base/idle_memory.h"
#include "base/os/fork.h"
#include "base/os/pages.h"
#include "base/thread_lane.h"

namespace nybble {
namespace {

// Every thread starts in the main arena, where each array can reuse the pages of any other. One
// that finds it locked takes its lane's own, but for blocks so large that filling them dwarfs the
// wait.
constexpr int64_t kLargestInLane = int64_t{4} << 20;
// Address space, not memory: pages are touched from the bottom up as they are needed.
constexpr int64_t kMainChunkBytes = int64_t{256} << 20;
constexpr int64_t kMainWarmBytes = int64_t{1} << 30;
constexpr int64_t kLaneBytes = 4 * kLargestInLane;
// The allocations for which a thread then stays away.
constexpr int kAllocationsInLane = 256;

struct alignas(64) SharedArena {
  ForkSafeMutex mutex;
  std::atomic<std::thread::id> holder;
  std::atomic<int> allocations_left;
  Arena* arena = nullptr;  // Never destroyed: a host may free buffers while the process exits.
};

// The lanes' own, and then the main one.
std::array<SharedArena, kThreadLanes + 1> arenas;
SharedArena& main_arena = arenas.back();

struct alignas(64) Header {
  SharedArena* owner;
};

// Whole pages plus a few cache lines, so that neighbouring arrays of a power-of-two size do not
// compete for the same cache sets.
int64_t padded(int64_t size) { return round_up(size, 4096) + 256 + sizeof(Header); }

class LockedArena {
 public:
  template <class... Options>
  explicit LockedArena(SharedArena& shared, Options... options)
      : shared_(shared), lock_(shared.mutex, options...) {
    if (lock_) shared_.holder.store(std::this_thread::get_id(), std::memory_order_relaxed);
  }
  ~LockedArena() {
    if (lock_) shared_.holder.store({}, std::memory_order_relaxed);
  }

  explicit operator bool() const { return lock_.owns_lock(); }
  Arena* existing() const { return shared_.arena; }

  void* allocate(int64_t size) const {
    if (shared_.arena == nullptr) {
      shared_.arena = &shared_ == &main_arena ? new Arena(kMainChunkBytes, kMainWarmBytes)
                                              : new Arena(kLaneBytes, kLaneBytes);
    }
    void* block = shared_.arena->allocate(padded(size));
    return block != nullptr ? new (block) Header{&shared_} + 1 : nullptr;
  }

 private:
  SharedArena& shared_;
  std::unique_lock<ForkSafeMutex> lock_;
};

void* try_to_allocate(int64_t size) try {
  if (size > kLargestInLane) return LockedArena(main_arena).allocate(size);
  SharedArena& own = arenas[thread_lane()];
  const int left = own.allocations_left.load(std::memory_order_relaxed);
  if (left == 0) {
    if (const LockedArena main(main_arena, std::try_to_lock); main) return main.allocate(size);
  }
  own.allocations_left.store(left == 0 ? kAllocationsInLane : left - 1, std::memory_order_relaxed);
  void* data = LockedArena(own).allocate(size);
  return data != nullptr ? data : LockedArena(main_arena).allocate(size);
} catch (const std::bad_alloc&) {
  return nullptr;
}

bool could_supply(int64_t size) {
  if (const LockedArena main(main_arena); main.existing() != nullptr)
    size -= main.existing()->free_bytes();
  if (size <= 0) return true;
  void* pages = os::map_pages(size);
  return pages != nullptr && os::unmap_pages(pages, size);
}

// Whether it gives true for any arena.
bool in_every_arena(bool (Arena::*action)()) {
  bool any = false;
  for (SharedArena& shared : arenas) {
    const LockedArena locked(shared);
    any |= locked.existing() != nullptr && (locked.existing()->*action)();
  }
  return any;
}

}  // namespace

void* heap_allocate(int64_t size) {
  void* data = try_to_allocate(size);
  return data == nullptr && release_idle_memory() ? try_to_allocate(size) : data;
}

void heap_free(void* data, int64_t size) noexcept try {
  Header* header = static_cast<Header*>(data) - 1;
  LockedArena(*header->owner).existing()->free(header, padded(size));
  sweep_idle_memory_later();
} catch (const std::bad_alloc&) {
  // With no memory to record the block as free, it is lost to later arrays.
  return;
}

bool heap_could_supply(int64_t size) {
  return could_supply(size) || (release_idle_memory() && could_supply(size));
}

bool heap_sweep() noexcept try {
  return in_every_arena(&Arena::sweep);  // Splitting a chunk allocates.
} catch (const std::bad_alloc&) {
  return true;
}

bool heap_release() noexcept try {
  return in_every_arena(&Arena::release);  // So does this.
} catch (const std::bad_alloc&) {
  return false;
}

bool is_inside_heap() noexcept {
  return std::ranges::any_of(arenas, [](const SharedArena& shared) {
    return shared.holder.load(std::memory_order_relaxed) == std::this_thread::get_id();
  });
}

}  // namespace nybble
