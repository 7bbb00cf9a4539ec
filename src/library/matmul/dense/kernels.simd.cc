#include "library/matmul/dense/kernels.h"

#include <algorithm>

#include "library/simd/vector.h"

NYBBLE_SIMD_BEGIN
namespace {

// Three quarters of the registers hold sums.
constexpr int kTileVectors = kRegisters / 8;
template <class T>
constexpr int kTileWidth = kTileVectors * kLanes<T>;
constexpr int kLineBytes = 64;

template <class V>
NYBBLE_INLINE V combine(V old, V sum, ResultMode mode) {
  return mode == ResultMode::Add ? old + sum : old - sum;
}

// With kPartial, the last vector has only `last_lanes` columns.
template <class T, int kRows, int kVectors, bool kPartial>
NYBBLE_INLINE void multiply_tile(const TileRow<T>& job, const T* rhs, T* out, int last_lanes) {
  constexpr int kWidth = kLanes<T>;
  const int64_t out_stride = job.out_stride;
  const int64_t lhs_stride = job.lhs_stride;
  Vec<T> sums[kRows][kVectors];
  NYBBLE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    __builtin_prefetch(out + r * out_stride + kVectors * kWidth - 1, 1);
    NYBBLE_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r][v] = Vec<T>{};
  }
  const int64_t row_bytes = opaque_scalar(lhs_stride * int64_t{sizeof(T)});
  const T* thirds[(kRows + 2) / 3];
  NYBBLE_UNROLL
  for (int r = 0; r < kRows; r += 3) thirds[r / 3] = job.lhs + r * lhs_stride;
  const auto step = [&](int64_t lhs_step, int64_t rhs_step,
                        int64_t prefetch) __attribute__((always_inline)) {
    Vec<T> columns[kVectors];
    NYBBLE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const T* from = rhs + v * kWidth;
      // A single row against all of each line has no load to spare, and reads one plain stream.
      const bool prefetches = kRows > 1 || !kPartial;
      if (prefetches && v * kVectorBytes % kLineBytes == 0) __builtin_prefetch(from + prefetch);
      columns[v] = kPartial && v == kVectors - 1 ? load_first(from, last_lanes) : load(from);
    }
    NYBBLE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Vec<T> factor =
          splat(load_as<T>(reinterpret_cast<const std::byte*>(thirds[r / 3]) + r % 3 * row_bytes));
      NYBBLE_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = multiply_add(factor, columns[v], sums[r][v]);
    }
    NYBBLE_UNROLL
    for (const T*& third : thirds) third = opaque_scalar(third + lhs_step);
    rhs += rhs_step;
  };
  for (int64_t left = job.depth; left > 0; --left)
    step(job.lhs_depth_stride, job.rhs_depth_stride, job.prefetch);
  const ResultMode mode = job.mode;
  if (mode != ResultMode::Store) {
    // Multiplying by one or minus one is exact, and spares the code a third case.
    const Vec<T> sign = splat(static_cast<T>(mode == ResultMode::Add ? 1 : -1));
    NYBBLE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      NYBBLE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const T* from = out + r * out_stride + v * kWidth;
        const Vec<T> old =
            kPartial && v == kVectors - 1 ? load_first(from, last_lanes) : load(from);
        sums[r][v] = multiply_add(sums[r][v], sign, old);
      }
    }
  }
  NYBBLE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    NYBBLE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      T* to = out + r * out_stride + v * kWidth;
      if (kPartial && v == kVectors - 1 && last_lanes < kWidth) {
        store_first(to, sums[r][v], last_lanes);
      } else {
        store(to, sums[r][v]);
      }
    }
  }
}

// All the columns from j on in one tile, if they take from kVectors down to three vectors.
template <class T, int kRows, int kVectors>
NYBBLE_INLINE bool multiply_rest(const TileRow<T>& job, const T* rhs, int64_t j) {
  const int64_t last_lanes = job.columns - j - (kVectors - 1) * kLanes<T>;
  if (last_lanes > 0) {
    multiply_tile<T, kRows, kVectors, true>(job, rhs, job.out + j, static_cast<int>(last_lanes));
    return true;
  }
  if constexpr (kVectors > 3) return multiply_rest<T, kRows, kVectors - 1>(job, rhs, j);
  return false;
}

template <class T, int kRows>
void multiply_rows(const TileRow<T>& shared) {
  const TileRow<T> job = shared;  // Stores cannot alias a copy.
  constexpr int kWidth = kLanes<T>;
  const T* rhs = job.rhs;
  int64_t j = 0;
  // Few rows need more vectors to hide the latency of a multiply-add.
  constexpr int kWide = kRows == 1 ? 8 : 4;
  if constexpr (kRows <= 3 && kWide > kTileVectors && std::is_floating_point_v<T>) {
    for (; job.panel_stride == kTileWidth<T> && j + kWide * kWidth <= job.columns;
         j += kWide * kWidth, rhs += kWide * kWidth) {
      multiply_tile<T, kRows, kWide, false>(job, rhs, job.out + j, kWidth);
    }
    if (job.panel_stride == kTileWidth<T> && multiply_rest<T, kRows, kWide>(job, rhs, j)) return;
  }
  for (; j + kTileWidth<T> <= job.columns; j += kTileWidth<T>, rhs += job.panel_stride) {
    multiply_tile<T, kRows, kTileVectors, false>(job, rhs, job.out + j, kWidth);
  }
  if constexpr (std::is_floating_point_v<T>) {
    for (; job.columns - j > kWidth; j += 2 * kWidth, rhs += 2 * kWidth) {
      const int last_lanes = std::min<int64_t>(job.columns - j - kWidth, kWidth);
      multiply_tile<T, kRows, 2, true>(job, rhs, job.out + j, last_lanes);
    }
  }
  for (; j < job.columns; j += kWidth, rhs += kWidth) {
    const int last_lanes = std::min<int64_t>(job.columns - j, kWidth);
    multiply_tile<T, kRows, 1, true>(job, rhs, job.out + j, last_lanes);
  }
}

template <class T>
void multiply_tiles(const TileRow<T>& job) {
  if constexpr (std::is_floating_point_v<T>) {
    static constexpr void (*kByRows[kTileRows])(const TileRow<T>&) = {
        multiply_rows<T, 1>, multiply_rows<T, 2>, multiply_rows<T, 3>,
        multiply_rows<T, 4>, multiply_rows<T, 5>, multiply_rows<T, 6>};
    if (job.rows <= kTileRows) return kByRows[job.rows - 1](job);
    multiply_tile<T, 2 * kTileRows, 1, true>(TileRow<T>(job), job.rhs, job.out,
                                             static_cast<int>(job.columns));
  } else {
    // Integer multiplies are slow enough that smaller tiles keep up with them.
    TileRow<T> rest = job;
    while (rest.rows > 0) {
      const int rows = rest.rows >= 3 ? 3 : 1;
      (rows == 3 ? multiply_rows<T, 3> : multiply_rows<T, 1>)(rest);
      rest.rows -= rows;
      rest.lhs += rows * rest.lhs_stride;
      rest.out += rows * rest.out_stride;
    }
  }
}

template <class T, int kRows>
NYBBLE_INLINE void multiply_dot_rows(const DotColumns<T>& job, int64_t first_row,
                                     int64_t prefetch) {
  constexpr int kWidth = kLanes<T>;
  const T* lhs = job.lhs + first_row * job.lhs_stride;
  const T* columns[kDotColumns];
  Vec<T> sums[kRows][kDotColumns];
  NYBBLE_UNROLL
  for (int c = 0; c < kDotColumns; ++c) {
    columns[c] = job.rhs + std::min<int64_t>(c, job.columns - 1) * job.rhs_stride;
    NYBBLE_UNROLL
    for (int r = 0; r < kRows; ++r) sums[r][c] = Vec<T>{};
  }
  const auto step = [&](int64_t k, auto read) __attribute__((always_inline)) {
    Vec<T> rows[kRows];
    NYBBLE_UNROLL
    for (int r = 0; r < kRows; ++r) rows[r] = read(lhs + r * job.lhs_stride + k);
    NYBBLE_UNROLL
    for (int c = 0; c < kDotColumns; ++c) {
      const Vec<T> column = read(columns[c] + k);
      NYBBLE_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r][c] = multiply_add(rows[r], column, sums[r][c]);
    }
  };
  int64_t k = 0;
  for (; k + kWidth <= job.depth; k += kWidth) {
    // One row waits for memory. More rows have time, but no load slots, to spare.
    if constexpr (kRows < 3) {
      NYBBLE_UNROLL
      for (int c = 0; c < kDotColumns; ++c) __builtin_prefetch(columns[c] + k + prefetch);
    } else {
      __builtin_prefetch(columns[0] + k + prefetch);
    }
    step(k, [](const T* from) __attribute__((always_inline)) { return load(from); });
  }
  if (const int left = job.depth - k; left > 0) {
    step(k,
         [left](const T* from) __attribute__((always_inline)) { return load_first(from, left); });
  }
  NYBBLE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Vec<T, 4> totals = sum_lanes_of_four(sums[r]);
    T* out = job.out + (first_row + r) * job.out_row_stride;
    if (job.columns == kDotColumns && job.out_column_stride == 1) {
      store(out, job.mode == ResultMode::Store
                     ? totals
                     : combine(load_as<Vec<T, 4>>(out), totals, job.mode));
      continue;
    }
    for (int c = 0; c < job.columns; ++c, out += job.out_column_stride) {
      *out = job.mode == ResultMode::Store ? totals[c] : combine<T>(*out, totals[c], job.mode);
    }
  }
}

template <class T>
void multiply_dots(const DotColumns<T>& all) {
  DotColumns<T> job = all;
  for (int64_t left = all.columns; left > 0; left -= kDotColumns) {
    job.columns = std::min<int64_t>(left, kDotColumns);
    int64_t row = 0;
    // Each pass of three rows prefetches another of the next columns.
    for (int pass = 0; job.rows - row >= 3 && job.rows - row != 4; row += 3, ++pass) {
      const int64_t column = pass % kDotColumns;
      multiply_dot_rows<T, 3>(job, row, job.prefetch + column * job.rhs_stride);
    }
    for (; job.rows - row >= 2; row += 2) multiply_dot_rows<T, 2>(job, row, job.prefetch);
    if (row < job.rows) multiply_dot_rows<T, 1>(job, row, job.prefetch);
    job.rhs += kDotColumns * job.rhs_stride;
    job.out += kDotColumns * job.out_column_stride;
  }
}

// One row against short columns, where the sums across lanes are much of the work. It starts at
// the last column, which the product with the transpose, in a gradient, has just left in the cache.
template <class T, int kVectors>
void multiply_short_dots(const DotColumns<T>& job) {
  constexpr int kWidth = kLanes<T>;
  const int last_lanes = static_cast<int>(job.depth) - (kVectors - 1) * kWidth;
  const auto read = [&](const T* from, int v) __attribute__((always_inline)) {
    return v < kVectors - 1 ? load(from + v * kWidth) : load_first(from + v * kWidth, last_lanes);
  };
  Vec<T> row[kVectors];
  NYBBLE_UNROLL
  for (int v = 0; v < kVectors; ++v) row[v] = read(job.lhs, v);
  const int64_t stride = job.rhs_stride;
  const T* rhs = job.rhs + job.columns * stride;
  for (T* out = job.out + job.columns; out != job.out;) {
    out -= kDotColumns;
    Vec<T> sums[kDotColumns] = {};
    NYBBLE_UNROLL
    for (int c = kDotColumns - 1; c >= 0; --c) {
      rhs -= stride;
      NYBBLE_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[c] = multiply_add(row[v], read(rhs, v), sums[c]);
    }
    store(out, sum_lanes_of_four(sums));
  }
}

template <class T, int kVectors = 12>
void multiply_any_dots(const DotColumns<T>& job) {
  if (!std::is_floating_point_v<T> || job.rows > 1 || job.depth > kVectors * kLanes<T> ||
      job.mode != ResultMode::Store || job.out_column_stride != 1) {
    return multiply_dots(job);
  }
  if constexpr (std::is_floating_point_v<T>) {
    if constexpr (kVectors > 1) {
      if (job.depth <= (kVectors - 1) * kLanes<T>) return multiply_any_dots<T, kVectors - 1>(job);
    }
    DotColumns<T> part = job;
    part.columns -= job.columns % kDotColumns;
    multiply_short_dots<T, kVectors>(part);
    part.rhs += part.columns * job.rhs_stride;
    part.out += part.columns;
    part.columns = job.columns - part.columns;
    multiply_dots(part);
  }
}

template <class T>
void spread_over_panels(const T* row, int64_t columns, T* out, int64_t panel_stride,
                        int64_t prefetch) {
  int64_t j = 0;
  for (; j + kTileWidth<T> <= columns; j += kTileWidth<T>, out += panel_stride) {
    NYBBLE_UNROLL
    for (int v = 0; v < kTileWidth<T>; v += kLanes<T>) {
      if (v * sizeof(T) % kLineBytes == 0) __builtin_prefetch(row + j + v + prefetch);
      store(out + v, load(row + j + v));
    }
  }
  for (; j < columns; j += kLanes<T>, out += kLanes<T>) {
    store(out, load_first(row + j, std::min<int64_t>(columns - j, kLanes<T>)));
  }
}

}  // namespace

template <class T>
const DenseKernels<T>& dense_kernels() {
  static constexpr DenseKernels<T> kKernels{kLanes<T>, kTileWidth<T>, multiply_tiles<T>,
                                            multiply_any_dots<T>, spread_over_panels<T>};
  return kKernels;
}

template const DenseKernels<float>& dense_kernels();
template const DenseKernels<double>& dense_kernels();
template const DenseKernels<uint32_t>& dense_kernels();
template const DenseKernels<uint64_t>& dense_kernels();

NYBBLE_SIMD_END
