#include "library/sort/radix.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <vector>

#include "base/arithmetic.h"

namespace nybble::library {
namespace {

constexpr int64_t kMaxInsertionCount = 24;
// Wider digits write to more cache lines at once than the first-level cache holds.
constexpr int kMaxDigitBits = 11;
// From here on items are first split into buckets, which stay in cache and go to several threads.
constexpr int64_t kMinSplitCount = 1 << 15;
constexpr int64_t kBucketSize = 1 << 12;
constexpr int kSplitBits = 14;

struct Digit {
  int shift;
  int bits;

  uint32_t of(uint64_t item) const { return item >> shift & ((1U << bits) - 1); }
  int64_t values() const { return int64_t{1} << bits; }
};

// The span of key bits in which some items differ. It is empty if they are in order already.
Digit unsorted_bits(const uint64_t* items, int64_t count) {
  if (std::is_sorted(items, items + count)) return {0, 0};
  uint64_t differences = 0;
  for (int64_t i = 0; i < count; ++i) differences |= items[i] ^ items[0];
  differences &= ~low_mask(32);
  const int shift = std::countr_zero(differences);
  return {shift, static_cast<int>(std::bit_width(differences)) - shift};
}

void insertion_sort(uint64_t* items, int64_t count) {
  for (int64_t i = 1; i < count; ++i) {
    const uint64_t item = items[i];
    int64_t place = i;
    for (; place > 0 && items[place - 1] > item; --place) items[place] = items[place - 1];
    items[place] = item;
  }
}

void sort_by_digit(const uint64_t* from, uint64_t* to, int64_t count, Digit digit) {
  std::array<uint32_t, 1 << kMaxDigitBits> places;
  std::fill_n(places.begin(), digit.values(), 0);
  for (int64_t i = 0; i < count; ++i) ++places[digit.of(from[i])];
  std::exclusive_scan(places.begin(), places.begin() + digit.values(), places.begin(), 0U);
  for (int64_t i = 0; i < count; ++i) to[places[digit.of(from[i])]++] = from[i];
}

uint64_t* sort_from_lowest_digit(uint64_t* items, uint64_t* spare, int64_t count, Digit span) {
  const int widest = std::min<int>(kMaxDigitBits, std::bit_width<uint64_t>(count));
  const int passes = ceil_div(span.bits, widest);
  const int bits = ceil_div(span.bits, passes);
  for (int pass = 0; pass < passes; ++pass) {
    sort_by_digit(items, spare, count, {span.shift + pass * bits, bits});
    std::swap(items, spare);
  }
  return items;
}

// Moves items to buckets of neighbouring values of a digit, and returns where each starts, and
// the end. Buckets are cut by count, because the top bits of floats are far from uniform.
std::vector<int64_t> split(const uint64_t* from, uint64_t* to, int64_t count, Digit digit,
                           ThreadPool& pool) {
  const int64_t parts = std::min<int64_t>(pool.threads(), ceil_div(count, kMinSplitCount));
  const auto start_of = [&](int64_t part) { return from + count * part / parts; };
  std::vector<std::vector<uint32_t>> counts(parts);
  pool.parallel_for(parts, [&](int64_t part) {
    counts[part].resize(digit.values());
    std::for_each(start_of(part), start_of(part + 1),
                  [digit, tally = counts[part].data()](uint64_t item) { ++tally[digit.of(item)]; });
  });

  const int64_t bucket_size = std::max(kBucketSize, count >> 9);
  std::vector<uint16_t> bucket_of(digit.values());
  std::vector<int64_t> starts = {0};
  std::vector<std::vector<int64_t>> places(parts, {0});
  int64_t filled = 0;
  for (int64_t value = 0; value < digit.values(); ++value) {
    int64_t size = 0;
    for (const auto& tally : counts) size += tally[value];
    if (filled > 0 && filled + size > std::min(bucket_size, count - 1)) {
      starts.push_back(starts.back() + std::exchange(filled, 0));
      for (auto& place : places) place.push_back(0);
    }
    filled += size;
    bucket_of[value] = starts.size() - 1;
    for (int64_t part = 0; part < parts; ++part) places[part].back() += counts[part][value];
  }
  for (size_t bucket = 0; bucket < starts.size(); ++bucket) {
    int64_t next = starts[bucket];
    for (auto& place : places) next += std::exchange(place[bucket], next);
  }
  starts.push_back(count);

  pool.parallel_for(parts, [&](int64_t part) {
    std::for_each(start_of(part), start_of(part + 1),
                  [to, digit, bucket = bucket_of.data(), place = places[part].data()](
                      uint64_t item) { to[place[bucket[digit.of(item)]]++] = item; });
  });
  return starts;
}

}  // namespace

uint64_t* sort_items(uint64_t* items, uint64_t* spare, int64_t count, ThreadPool& pool) {
  if (count <= kMaxInsertionCount) {
    insertion_sort(items, count);
    return items;
  }
  const Digit span = unsorted_bits(items, count);
  if (span.bits == 0) return items;
  if (count < kMinSplitCount || span.bits <= kMaxDigitBits) {
    return sort_from_lowest_digit(items, spare, count, span);
  }
  const int bits = std::min(span.bits, kSplitBits);
  const auto starts = split(items, spare, count, {span.shift + span.bits - bits, bits}, pool);
  pool.parallel_for(std::ssize(starts) - 1, [&](int64_t bucket) {
    const int64_t start = starts[bucket];
    const int64_t size = starts[bucket + 1] - start;
    const uint64_t* sorted = sort_items(spare + start, items + start, size, pool);
    if (sorted != items + start) std::copy_n(sorted, size, items + start);
  });
  return items;
}

}  // namespace nybble::library
