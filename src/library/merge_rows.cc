#include "library/merge_rows.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "library/scratch.h"

namespace nybble::library {
namespace {

constexpr int64_t kNoRow = -1;
// For a thread: a few microseconds of work, in pieces of rows that memory delivers well.
constexpr int64_t kGrainElements = 16384;
constexpr int64_t kGrainColumns = 128;

// For each row, the first that has its place. A dropped row is its own first.
void find_first_rows(const int64_t* places, int64_t rows, int64_t* firsts) {
  const int bits = std::bit_width(static_cast<uint64_t>(rows)) + 1;
  const int64_t slots = int64_t{1} << bits;
  const Scratch<int64_t> table(slots);
  std::fill_n(table.data(), slots, kNoRow);
  for (int64_t row = 0; row < rows; ++row) {
    firsts[row] = row;
    if (places[row] < 0) continue;
    auto slot = static_cast<int64_t>(hash_combine(hash_combine(0, places[row]), 0) >> (64 - bits));
    while (table[slot] != kNoRow && places[table[slot]] != places[row])
      slot = (slot + 1) & (slots - 1);
    if (table[slot] == kNoRow) table[slot] = row;
    firsts[row] = table[slot];
  }
}

// `lost` holds what rounding has kept out of `sums`.
template <class T>
void add_compensated(const T* __restrict terms, int64_t count, T* __restrict sums,
                     T* __restrict lost) {
  for (int64_t i = 0; i < count; ++i) {
    const T term = terms[i] + lost[i];
    const T sum = sums[i] + term;
    const T added = sum - sums[i];
    const T error = (sums[i] - (sum - added)) + (term - added);
    sums[i] = sum;
    lost[i] = std::abs(error) < std::numeric_limits<T>::infinity() ? error : 0;
  }
}

}  // namespace

template <class T>
void merge_rows(const RowMerge<T>& job, ThreadPool& pool) {
  const Scratch<int64_t> firsts(job.rows);
  find_first_rows(job.places, job.rows, firsts.data());
  // The second row for a place is dropped, so it has room for the error of the first.
  const Scratch<int64_t> seconds(job.rows);
  for (int64_t row = 0; row < job.rows; ++row) {
    const int64_t first = firsts[row];
    job.merged_places[row] = first == row ? job.places[row] : -1;
    seconds[row] = kNoRow;
    if (first != row && seconds[first] == kNoRow) seconds[first] = row;
  }

  const int64_t grain = round_up(ceil_div(kGrainElements, job.rows), kGrainColumns);
  pool.parallel_ranges(job.width, grain, [&](int64_t begin, int64_t end) {
    const auto merged = [&](int64_t row) { return job.merged_values + row * job.width + begin; };
    for (int64_t row = 0; row < job.rows; ++row) {
      const T* terms = job.values + row * job.width + begin;
      const int64_t first = firsts[row];
      if (first == row) {
        std::copy_n(terms, end - begin, merged(row));
      } else {
        std::fill_n(merged(row), end - begin, T{});
        add_compensated(terms, end - begin, merged(first), merged(seconds[first]));
      }
    }
  });
}

template void merge_rows(const RowMerge<float>&, ThreadPool&);
template void merge_rows(const RowMerge<double>&, ThreadPool&);

}  // namespace nybble::library
