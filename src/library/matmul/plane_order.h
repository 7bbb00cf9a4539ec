// What the kernels share that keep packed weights in the order of their planes. For *.simd.cc
// files.
#pragma once

#include <algorithm>

#include "library/matmul/planes.h"
#include "library/matmul/word_formats.h"

NYBBLE_SIMD_BEGIN

template <class Format>
constexpr int kGroupWindow = Format::kInOrder                    ? 1
                             : Format::kBits >= 4 && kWidth <= 8 ? 4
                                                                 : kWidth;

// The scale or bias of each lane.
template <class Format>
NYBBLE_INLINE Floats numbers_of(const float* first_group, Vec<int32_t> groups) {
  if constexpr (kGroupWindow<Format> == 1) return splat(*first_group);
  return look_up_floats<kGroupWindow<Format>>(first_group, groups);
}

// Reads kCount * kWidth numbers, and gives every kCount-th one in each vector.
template <int kCount>
NYBBLE_INLINE void deal(const float* from, Floats* planes) {
  if constexpr (kCount % kWidth == 0) {
    NYBBLE_UNROLL
    for (int p = 0; p < kCount; p += kWidth) {
      NYBBLE_UNROLL
      for (int lane = 0; lane < kWidth; ++lane) planes[p + lane] = load(from + lane * kCount + p);
      transpose(planes + p);
    }
  } else {
    NYBBLE_UNROLL
    for (int p = 0; p < kCount; ++p) planes[p] = load(from + p * kWidth);
    NYBBLE_UNROLL
    for (int round = 1; round < kCount; round *= 2) {
      Floats next[kCount];
      NYBBLE_UNROLL
      for (int p = 0; p < kCount / 2; ++p) {
        next[p] = shuffle<LanesFrom<0, 2>>(planes[2 * p], planes[2 * p + 1]);
        next[kCount / 2 + p] = shuffle<LanesFrom<1, 2>>(planes[2 * p], planes[2 * p + 1]);
      }
      NYBBLE_UNROLL
      for (int p = 0; p < kCount; ++p) planes[p] = next[p];
    }
  }
}

// Puts consecutive numbers in the order of the planes.
template <int kCount, bool kInOrder>
NYBBLE_INLINE void load_planes(const float* from, Floats* planes) {
  if constexpr (kInOrder) {
    NYBBLE_UNROLL
    for (int p = 0; p < kCount; ++p) planes[p] = load(from + p * kWidth);
  } else {
    deal<kCount>(from, planes);
  }
}

// Keeps four addresses as one base and a stride. The compiler would hoist each, and spill them.
template <class T>
NYBBLE_INLINE const T* opaque_address(const T* address) {
  asm("" : "+r"(address));
  return address;
}

// Runs through a job, with the sums of one row in registers or those of several in the cache.
// `Step` adds one step of four columns to them, and its arranged rows end with their own sums.
template <class Format, class Step, bool kOneRow>
void multiply_columns_with(const ColumnJob& job) {
  constexpr int kRowFloats = Step::kVectors * kWidth;
  const int64_t rows = kOneRow ? 1 : job.rows;
  const std::byte* scale_prefetch = job.scale_prefetch;
  for (int64_t first = 0, count = 0; first < job.columns; first += count) {
    // The last few columns are each taken four times over.
    count = job.columns - first >= kPlaneColumns ? kPlaneColumns : 1;
    const int64_t column_bytes = count > 1 ? job.column_bytes : 0;
    const int64_t column_groups = count > 1 ? job.groups : 0;
    const std::byte* const first_weights = job.weights + first * job.column_bytes;
    const int64_t first_number = first * job.groups;
    Floats totals[kOneRow ? 1 : kMostPlaneRows][kPlaneColumns];
    for (int64_t r = 0; r < rows; ++r) {
      NYBBLE_UNROLL
      for (Floats& total : totals[r]) total = Floats{};
    }
    const float* activations = job.activations;
    for (int64_t s = 0; s < job.step_count; ++s, activations += rows * kRowFloats) {
      const DepthStep step = job.steps[s];
      const auto groups = load(job.lane_groups + s * kWidth);
      const auto numbers = [&](const float* all, int c) __attribute__((always_inline)) {
        return numbers_of<Format>(
            opaque_address(all + first_number + step.first_group) + c * column_groups, groups);
      };
      const auto scales = [&](int c)
                              __attribute__((always_inline)) { return numbers(job.scales, c); };
      __builtin_prefetch(scale_prefetch += job.scale_prefetch_step);
      const std::byte* weights[kPlaneColumns];
      const std::byte* const now = opaque_address(first_weights + step.byte);
      const std::byte* const soon = opaque_address(now + job.weight_prefetch);
      NYBBLE_UNROLL
      for (int c = 0; c < kPlaneColumns; ++c) {
        weights[c] = now + c * column_bytes;
        __builtin_prefetch(soon + c * column_bytes);
      }
      if constexpr (kOneRow) {
        Step::one_row(weights, *job.codes, activations, scales, totals[0]);
      } else {
        NYBBLE_UNROLL
        for (int c = 0; c < kPlaneColumns; ++c) {
          Step::many_rows(weights[c], *job.codes, activations, rows, scales(c), &totals[0][c]);
        }
      }
      for (int64_t r = 0; job.biases != nullptr && r < rows; ++r) {
        const Floats sum = load(activations + (r + 1) * kRowFloats - kWidth);
        NYBBLE_UNROLL
        for (int c = 0; c < kPlaneColumns; ++c) {
          totals[r][c] = multiply_add(sum, numbers(job.biases, c), totals[r][c]);
        }
      }
    }
    for (int64_t r = 0; r < rows; ++r) {
      store(job.sums + r * kBlockColumns + first, sum_lanes_of_four(totals[r]));
    }
  }
}

template <class Format, class Step>
void multiply_columns(const ColumnJob& job) {
  if (job.rows == 1) return multiply_columns_with<Format, Step, true>(job);
  multiply_columns_with<Format, Step, false>(job);
}

// The lines of a job from `first` on, with lines of zeros past its last.
struct FourLines {
  NYBBLE_INLINE FourLines(const LineJob& job, int64_t first)
      : ahead(std::clamp<int64_t>(32 / job.vectors, 2, 8) * kPlaneDepth * job.line_bytes) {
    NYBBLE_UNROLL
    for (int i = 0; i < kPlaneDepth; ++i) {
      lines[i] = first + i < job.lines ? job.weights + (first + i) * job.line_bytes : job.zeros;
    }
  }

  NYBBLE_INLINE void prefetch(int64_t byte) const {
    NYBBLE_UNROLL
    for (const std::byte* line : lines) __builtin_prefetch(line + byte + ahead);
  }

  const std::byte* lines[kPlaneDepth];
  int64_t ahead;
};

// total += activation_sum * bias, for the vector of weights whose totals start at `first`.
template <int kCount, bool kInOrder>
NYBBLE_INLINE void add_biases(const GroupJob& job, int64_t column, int64_t first) {
  Floats biases[kCount];
  load_planes<kCount, kInOrder>(job.biases + column, biases);
  for (int64_t r = 0; r < job.rows; ++r) {
    const Floats sum = splat(job.activation_sums[r]);
    NYBBLE_UNROLL
    for (int p = 0; p < kCount; ++p) {
      float* total = job.totals + first + (p * job.rows + r) * kWidth;
      store(total, multiply_add(sum, biases[p], load(total)));
    }
  }
}

NYBBLE_SIMD_END
