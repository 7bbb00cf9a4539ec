#include "library/sort/argsort.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "base/arithmetic.h"
#include "base/memory.h"
#include "library/sort/network.h"
#include "library/sort/radix.h"

namespace nybble::library {
namespace {

using Words = std::span<const uint32_t* const>;

constexpr int64_t kElementsPerTask = 2048;
constexpr int64_t kCopiesPerTask = 16384;
// Fewer rows do not pay for listing the network's exchanges.
constexpr int64_t kMinNetworkRows = 8;

uint64_t make_item(uint32_t key, uint32_t position) { return uint64_t{key} << 32 | position; }
uint32_t position_of(uint64_t item) { return static_cast<uint32_t>(item); }

// Batcher's merge exchange, which sorts any length.
std::vector<Exchange> sorting_network(int length) {
  std::vector<Exchange> network;
  const int top = static_cast<int>(std::bit_ceil<unsigned>(length) / 2);
  for (int bit = top; bit > 0; bit /= 2) {
    for (int span = 2 * top; span > bit; span /= 2) {
      const int distance = span > top ? bit : span - bit;
      const int side = span > top ? 0 : bit;
      for (int i = 0; i + distance < length; ++i) {
        if ((i & bit) != side) continue;
        network.push_back({static_cast<uint16_t>(i), static_cast<uint16_t>(i + distance)});
      }
    }
  }
  return network;
}

// Orders each run of equal keys by the remaining words of the row that begins at `row_start`.
void break_ties(Words words, int64_t row_start, uint64_t* items, uint64_t* spare, int64_t count,
                ThreadPool& pool) {
  if (words.empty()) return;
  const uint32_t* keys = words[0] + row_start;
  for (int64_t begin = 0, end = 1; begin < count; begin = end++) {
    while (end < count && items[end] >> 32 == items[begin] >> 32) ++end;
    const int64_t size = end - begin;
    if (size == 1) continue;
    uint64_t* run = items + begin;
    for (int64_t i = 0; i < size; ++i) {
      run[i] = make_item(keys[position_of(run[i])], position_of(run[i]));
    }
    const uint64_t* sorted = sort_items(run, spare, size, pool);
    if (sorted != run) std::copy_n(sorted, size, run);
    break_ties(words.subspan(1), row_start, run, spare, size, pool);
  }
}

void argsort_short_rows(Words words, int64_t rows, int64_t length, int32_t* positions,
                        ThreadPool& pool) {
  const std::vector<Exchange> network = sorting_network(static_cast<int>(length));
  const int64_t batch = round_up(ceil_div(kElementsPerTask, length), kMinNetworkRows);
  pool.parallel_ranges(rows, batch, [&](int64_t begin, int64_t end) {
    const Memory scratch = Memory::allocate((batch + 1) * length * sizeof(uint64_t));
    auto* items = scratch.as<uint64_t>();
    for (int64_t first = begin; first < end; first += batch) {
      const int64_t count = std::min(batch, end - first);
      NYBBLE_FOR_THIS_CPU(sort_by_network)(network, words[0] + first * length, count, length,
                                           items);
      for (int64_t row = 0; row < count && words.size() > 1; ++row) {
        break_ties(words.subspan(1), (first + row) * length, items + row * length,
                   items + batch * length, length, pool);
      }
      std::transform(items, items + count * length, positions + first * length, position_of);
    }
  });
}

void argsort_row(Words words, int64_t row_start, int64_t length, uint64_t* scratch,
                 int32_t* positions, ThreadPool& pool) {
  const uint32_t* keys = words[0] + row_start;
  pool.parallel_ranges(length, kCopiesPerTask, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) scratch[i] = make_item(keys[i], i);
  });
  uint64_t* items = sort_items(scratch, scratch + length, length, pool);
  uint64_t* spare = items == scratch ? scratch + length : scratch;
  break_ties(words.subspan(1), row_start, items, spare, length, pool);
  pool.parallel_ranges(length, kCopiesPerTask, [=](int64_t begin, int64_t end) {
    std::transform(items + begin, items + end, positions + row_start + begin, position_of);
  });
}

}  // namespace

void argsort(Words words, int64_t rows, int64_t length, int32_t* positions, ThreadPool& pool) {
  if (length <= kMaxNetworkLength && rows >= kMinNetworkRows) {
    return argsort_short_rows(words, rows, length, positions, pool);
  }
  // With few rows, the threads share each one.
  const int64_t grain = rows < pool.threads() ? rows : ceil_div(kElementsPerTask, length);
  pool.parallel_ranges(rows, grain, [&](int64_t begin, int64_t end) {
    const Memory scratch = Memory::allocate(2 * length * sizeof(uint64_t));
    for (int64_t row = begin; row < end; ++row) {
      argsort_row(words, row * length, length, scratch.as<uint64_t>(), positions, pool);
    }
  });
}

}  // namespace nybble::library
