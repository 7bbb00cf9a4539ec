// The bookkeeping of a heap of large blocks, for one thread at a time.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>

namespace nybble {

// Free memory is warm if an array has used its pages, and otherwise cold: address space alone.
class Arena {
 public:
  // It maps `chunk_bytes` at a time, and keeps at most `most_warm_bytes`.
  Arena(int64_t chunk_bytes, int64_t most_warm_bytes)
      : chunk_bytes_(chunk_bytes), most_warm_bytes_(most_warm_bytes) {}

  // Null when the system has no memory.
  void* allocate(int64_t size);
  void free(void* data, int64_t size);
  int64_t free_bytes() const { return free_bytes_; }

  // As heap_sweep() and heap_release().
  bool sweep();
  bool release();

 private:
  struct Range;
  struct Warm {
    intptr_t begin;
    int64_t freed_at;  // In frees_.
  };

  bool grow(int64_t size);
  bool map(int64_t size);
  void unmap(Range pages);
  void trim();
  void cool_until(int64_t freed_at);
  void unmap_cold_beyond(int64_t allowed_bytes);
  void remove_warm(Range front);
  void add_free(Range range);
  void remove_free(Range range);

  const int64_t chunk_bytes_;
  const int64_t most_warm_bytes_;
  // These two map a beginning to an end. No free range crosses from one chunk into another.
  std::map<intptr_t, intptr_t> chunks_;
  std::map<intptr_t, intptr_t> by_address_;
  std::set<std::pair<int64_t, intptr_t>> by_size_;
  std::map<intptr_t, Warm> warm_;  // By their ends, which allocation leaves in place.
  int64_t free_bytes_ = 0;
  int64_t warm_bytes_ = 0;
  int64_t frees_ = 0;
  int64_t frees_at_sweep_ = 0;
};

}  // namespace nybble
