#include "base/arena.h"

#include <algorithm>
#include <vector>

#include "base/arithmetic.h"
#include "base/heap.h"
#include "base/os/pages.h"

namespace nybble {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;
// A process may have only some 65,000 mappings, so small holes stop splitting them at this many.
constexpr size_t kManyChunks = 4096;

}  // namespace

struct Arena::Range {
  int64_t size() const { return end - begin; }
  void* data() const { return reinterpret_cast<void*>(begin); }
  Range whole_pages() const {
    const int64_t page = os::page_bytes();
    return {round_up(begin, page), end / page * page};
  }

  intptr_t begin;
  intptr_t end;
};

void* Arena::allocate(int64_t size) {
  auto best = by_size_.lower_bound({size, 0});
  if (best == by_size_.end()) {
    if (!grow(size)) return nullptr;
    best = by_size_.lower_bound({size, 0});
  }
  const auto [available, address] = *best;
  const Range block{address, address + size};
  remove_free({address, address + available});
  remove_warm(block);
  add_free({block.end, address + available});
  return block.data();
}

void Arena::free(void* data, int64_t size) {
  const Range block{reinterpret_cast<intptr_t>(data), reinterpret_cast<intptr_t>(data) + size};
  Range merged = block;
  const auto next = by_address_.find(block.end);
  if (next != by_address_.end() && !chunks_.contains(block.end)) {
    merged.end = next->second;
    remove_free({block.end, merged.end});
  }
  const auto after = by_address_.lower_bound(block.begin);
  if (after != by_address_.begin() && std::prev(after)->second == block.begin &&
      !chunks_.contains(block.begin)) {
    merged.begin = std::prev(after)->first;
    remove_free({merged.begin, block.begin});
  }
  add_free(merged);
  // A block that is past the bound by itself must not push the others out as well.
  warm_.emplace(block.end, Warm{block.begin, block.size() > most_warm_bytes_ ? 0 : ++frees_});
  warm_bytes_ += block.size();
  if (warm_bytes_ > most_warm_bytes_) trim();
}

bool Arena::sweep() {
  const bool is_busy = frees_ > frees_at_sweep_;
  cool_until(std::exchange(frees_at_sweep_, frees_));
  unmap_cold_beyond(is_busy ? chunk_bytes_ : 0);
  return is_busy;
}

bool Arena::release() {
  const int64_t before = free_bytes_;
  cool_until(frees_);
  unmap_cold_beyond(0);
  return free_bytes_ < before;
}

bool Arena::grow(int64_t size) {
  // Every idle chunk is too small, and keeping them would raise the peak.
  for (auto next = chunks_.begin(); next != chunks_.end();) {
    const auto [begin, end] = *next++;
    if (!by_size_.contains({end - begin, begin})) continue;
    remove_warm({begin, end});
    unmap({begin, end});
  }
  return map(std::max(round_up(size, kHugePage), chunk_bytes_)) || map(round_up(size, kHugePage));
}

bool Arena::map(int64_t size) {
  void* data = os::map_pages(size);
  if (data == nullptr) return false;
  os::prefer_huge_pages(data, size);
  const auto address = reinterpret_cast<intptr_t>(data);
  chunks_[address] = address + size;
  add_free({address, address + size});
  return true;
}

// Cold pages, anywhere in a chunk. What lies on either side of them becomes a chunk of its own.
void Arena::unmap(Range pages) {
  const auto [free_begin, free_end] = *--by_address_.upper_bound(pages.begin);
  const auto chunk = --chunks_.upper_bound(pages.begin);
  if (pages.end < chunk->second) chunks_[pages.end] = chunk->second;
  chunk->second = pages.begin;
  if (chunk->first == pages.begin) chunks_.erase(chunk);
  remove_free({free_begin, free_end});
  os::unmap_pages(pages.data(), pages.size());
  add_free({free_begin, pages.begin});
  add_free({pages.end, free_end});
}

// What was freed longest ago goes first.
void Arena::trim() {
  std::vector<std::pair<int64_t, int64_t>> ages_and_sizes;
  ages_and_sizes.reserve(warm_.size());
  for (const auto& [end, warm] : warm_)
    ages_and_sizes.emplace_back(warm.freed_at, end - warm.begin);
  std::ranges::sort(ages_and_sizes);
  // Well below the bound, so that trimming is rare.
  const int64_t after_trim = most_warm_bytes_ - most_warm_bytes_ / 16;
  int64_t left = warm_bytes_;
  int64_t last = 0;
  for (const auto& [freed_at, size] : ages_and_sizes) {
    if (left <= (freed_at == frees_ ? most_warm_bytes_ : after_trim)) break;
    left -= size;
    last = freed_at;
  }
  cool_until(last);
  unmap_cold_beyond(chunk_bytes_);
}

void Arena::cool_until(int64_t freed_at) {
  for (auto next = warm_.begin(); next != warm_.end();) {
    Range run{next->second.begin, next->second.begin};
    while (next != warm_.end() && next->second.begin == run.end &&
           next->second.freed_at <= freed_at) {
      run.end = next->first;
      next = warm_.erase(next);
    }
    if (run.size() == 0) ++next;
    warm_bytes_ -= run.size();
    const Range pages = run.whole_pages();
    if (pages.size() > 0) os::discard_pages(pages.data(), pages.size());
  }
}

// Limits on a process count address space too. The largest holes go first.
void Arena::unmap_cold_beyond(int64_t allowed_bytes) {
  std::pair<int64_t, intptr_t> hole{INT64_MAX, 0};
  while (free_bytes_ - warm_bytes_ > allowed_bytes) {
    const auto done = by_size_.lower_bound(hole);
    if (done == by_size_.begin() || std::prev(done)->first < kLeastHeapBlock) return;
    hole = *std::prev(done);
    const auto [size, begin] = hole;
    for (intptr_t at = begin; at < begin + size;) {
      const auto warm = warm_.upper_bound(at);
      const bool has_warm = warm != warm_.end() && warm->second.begin < begin + size;
      const Range cold = Range{at, has_warm ? warm->second.begin : begin + size}.whole_pages();
      if (cold.size() >= (chunks_.size() < kManyChunks ? 1 : kHugePage)) unmap(cold);
      at = has_warm ? warm->first : begin + size;
    }
  }
}

// Of the front of a free range, so no warm block is cut in two.
void Arena::remove_warm(Range front) {
  auto next = warm_.upper_bound(front.begin);
  while (next != warm_.end() && next->first <= front.end) {
    warm_bytes_ -= next->first - next->second.begin;
    next = warm_.erase(next);
  }
  if (next == warm_.end() || next->second.begin >= front.end) return;
  warm_bytes_ -= front.end - std::exchange(next->second.begin, front.end);
}

void Arena::add_free(Range range) {
  if (range.size() == 0) return;
  by_address_[range.begin] = range.end;
  by_size_.emplace(range.size(), range.begin);
  free_bytes_ += range.size();
}

void Arena::remove_free(Range range) {
  by_address_.erase(range.begin);
  if (by_size_.erase({range.size(), range.begin}) > 0) free_bytes_ -= range.size();
}

}  // namespace nybble
