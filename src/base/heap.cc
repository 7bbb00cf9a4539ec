#include "base/heap.h"

#include <sys/mman.h>

#include <map>
#include <mutex>
#include <set>

#include "base/arithmetic.h"
#include "base/fork.h"

namespace nybble {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;
// Address space, not memory: pages are touched from the bottom up as they are needed.
constexpr int64_t kChunkSize = int64_t{256} << 20;
// Chunks with nothing in them go back to the system beyond this total.
constexpr int64_t kMaxIdleBytes = int64_t{1} << 30;

// Whole pages plus a few cache lines, so that neighbouring arrays of a power-of-two size do not
// compete for the same cache sets.
int64_t padded(int64_t size) { return round_up(size, 4096) + 320; }

bool system_would_map(int64_t size) {
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return data != MAP_FAILED && munmap(data, size) == 0;
}

class Heap {
 public:
  void* allocate(int64_t size) {
    const std::scoped_lock lock(mutex_);
    auto best = by_size_.lower_bound({size, 0});
    if (best == by_size_.end()) {
      if (!grow(size)) return nullptr;
      best = by_size_.lower_bound({size, 0});
    }
    const auto [available, address] = *best;
    if (is_whole_chunk(address, available)) idle_bytes_ -= available;
    remove_free(address, available);
    if (available > size) add_free(address + size, available - size);
    return reinterpret_cast<void*>(address);
  }

  void free(uintptr_t address, int64_t size) {
    const std::scoped_lock lock(mutex_);
    const auto next = by_address_.find(address + size);
    if (next != by_address_.end() && !chunks_.contains(next->first)) {
      size += next->second;
      remove_free(next->first, next->second);
    }
    auto previous = by_address_.lower_bound(address);
    if (previous != by_address_.begin() && !chunks_.contains(address)) {
      const auto [start, length] = *--previous;
      if (start + length == address) {
        remove_free(start, length);
        address = start;
        size += length;
      }
    }
    add_free(address, size);
    if (!is_whole_chunk(address, size)) return;
    idle_bytes_ += size;
    if (idle_bytes_ > kMaxIdleBytes) unmap(address, size);
  }

  bool could_supply(int64_t size) {
    const std::scoped_lock lock(mutex_);
    return size <= free_bytes_ || system_would_map(size - free_bytes_);
  }

 private:
  bool grow(int64_t size) {
    // Every idle chunk is too small, and keeping them would raise the peak.
    for (auto chunk = chunks_.begin(); chunk != chunks_.end();) {
      const auto [address, length] = *chunk++;
      if (by_size_.contains({length, address})) unmap(address, length);
    }
    return map(std::max(round_up(size, kHugePage), kChunkSize)) || map(round_up(size, kHugePage));
  }

  bool map(int64_t size) {
    void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) return false;
    madvise(data, size, MADV_HUGEPAGE);
    const auto address = reinterpret_cast<uintptr_t>(data);
    chunks_[address] = size;
    add_free(address, size);
    idle_bytes_ += size;
    return true;
  }

  void unmap(uintptr_t address, int64_t size) {
    remove_free(address, size);
    chunks_.erase(address);
    idle_bytes_ -= size;
    munmap(reinterpret_cast<void*>(address), size);
  }

  bool is_whole_chunk(uintptr_t address, int64_t size) const {
    const auto chunk = chunks_.find(address);
    return chunk != chunks_.end() && chunk->second == size;
  }

  void add_free(uintptr_t address, int64_t size) {
    by_address_[address] = size;
    by_size_.emplace(size, address);
    free_bytes_ += size;
  }

  void remove_free(uintptr_t address, int64_t size) {
    by_address_.erase(address);
    free_bytes_ -= size * static_cast<int64_t>(by_size_.erase({size, address}));
  }

  ForkSafeMutex mutex_;
  std::map<uintptr_t, int64_t> chunks_;
  std::map<uintptr_t, int64_t> by_address_;
  std::set<std::pair<int64_t, uintptr_t>> by_size_;
  int64_t free_bytes_ = 0;
  int64_t idle_bytes_ = 0;  // In chunks that are wholly free.
};

// Never destroyed: a host may free buffers while the process exits.
Heap& heap() {
  static auto* const instance = new Heap;
  return *instance;
}

}  // namespace

bool heap_could_supply(int64_t size) { return heap().could_supply(size); }

void* heap_allocate(int64_t size) { return heap().allocate(padded(size)); }

void heap_free(void* data, int64_t size) noexcept {
  try {
    heap().free(reinterpret_cast<uintptr_t>(data), padded(size));
  } catch (const std::bad_alloc&) {
    // With no memory to record the block as free, it is lost to later arrays.
    return;
  }
}

}  // namespace nybble
