// Two steps at a time, for Arm's smmla. It multiplies two rows by two columns, each of 8 bytes, and
// leaves the four sums in one vector. For *.simd.cc files.
#pragma once

#include <algorithm>

#include "library/matmul/lookahead.h"
#include "library/simd/vector.h"

NYBBLE_SIMD_BEGIN

#if defined(NYBBLE_I8MM)
constexpr bool kPairsSteps = true;
NYBBLE_INLINE Vec<uint32_t> add_square(Vec<uint32_t> sums, Vec<uint64_t> rows,
                                       Vec<uint32_t> columns) {
  return as<Vec<uint32_t>>(
      vmmlaq_s32(as<int32x4_t>(sums), as<int8x16_t>(rows), as<int8x16_t>(columns)));
}
#else
constexpr bool kPairsSteps = false;
Vec<uint32_t> add_square(Vec<uint32_t> sums, Vec<uint64_t> rows, Vec<uint32_t> columns);
#endif

// Puts the two steps of each column of a panel side by side. An odd last step stays as it is.
template <int kVectors>
void pair_steps(uint32_t* panel, int64_t steps) {
  for (; steps >= 2; steps -= 2, panel += 2 * kVectors * kLanes<uint32_t>) {
    Vec<uint32_t> words[2 * kVectors];
    std::memcpy(words, panel, sizeof words);
    NYBBLE_UNROLL
    for (int i = 0; i < 2 * kVectors; ++i)
      store(panel + i * kLanes<uint32_t>, interleave(words[i / 2], words[kVectors + i / 2], i % 2));
  }
}

// sums[row][vector] += the products of so many pairs of steps, from a panel that was paired.
template <int kRows, int kVectors>
NYBBLE_INLINE void add_step_pairs(Vec<uint32_t> (&sums)[kRows][kVectors], const uint32_t* lhs,
                                  int64_t lhs_stride, const uint32_t* rhs, int64_t pairs,
                                  Lookahead& ahead) {
  using Halves = Vec<uint64_t>;
  constexpr int kRowPairs = (kRows + 1) / 2;
  // An odd last row is taken twice.
  constexpr auto second_of = [](int pair) { return std::min(2 * pair + 1, kRows - 1); };
  Vec<uint32_t> squares[kRowPairs][2 * kVectors];
  NYBBLE_UNROLL
  for (int p = 0; p < kRowPairs; ++p) {
    NYBBLE_UNROLL
    for (int i = 0; i < 2 * kVectors; ++i) {
      squares[p][i] =
          interleave(as<Halves>(sums[2 * p][i / 2]), as<Halves>(sums[second_of(p)][i / 2]), i % 2);
    }
  }
  for (int64_t pair = 0; pair < pairs; ++pair, lhs += 2, rhs += 2 * kVectors * kLanes<uint32_t>) {
    if (pair % (kStepsPerFetch / 2) == 0) ahead.fetch<1>();
    Halves rows[kRowPairs];
    NYBBLE_UNROLL
    for (int p = 0; p < kRowPairs; ++p) {
      rows[p] = Halves{load_as<uint64_t>(lhs + 2 * p * lhs_stride),
                       load_as<uint64_t>(lhs + second_of(p) * lhs_stride)};
    }
    NYBBLE_UNROLL
    for (int i = 0; i < 2 * kVectors; ++i) {
      const auto columns = load(rhs + i * kLanes<uint32_t>);
      NYBBLE_UNROLL
      for (int p = 0; p < kRowPairs; ++p)
        squares[p][i] = add_square(squares[p][i], rows[p], columns);
    }
  }
  NYBBLE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    NYBBLE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = interleave(as<Halves>(squares[r / 2][2 * v]),
                              as<Halves>(squares[r / 2][2 * v + 1]), r % 2);
    }
  }
}

NYBBLE_SIMD_END
