// The inner loops of the dense product.
#pragma once

#include <cstdint>

#include "library/matmul.h"
#include "library/simd/isa.h"

namespace nybble::library {

constexpr int kTileRows = 6;
constexpr int kDotColumns = 4;

// Tiles are as even as can be: a short one would wait for its own sums.
inline int64_t next_tile_rows(int64_t left) {
  if (left >= kTileRows * (kTileRows - 1)) return kTileRows;
  const int tiles = (static_cast<int>(left) + kTileRows - 1) / kTileRows;
  return (static_cast<int>(left) + tiles - 1) / tiles;
}

// Up to kTileRows rows, or twice as many floats against one vector, against columns, which come in
// panels of a tile's width: rhs[k, j] is at (j / width) * panel_stride + k * rhs_depth_stride + j %
// width.
template <class T>
struct TileRow {
  const T* lhs;
  int64_t lhs_stride;
  int64_t lhs_depth_stride;
  const T* rhs;
  int64_t panel_stride;
  int64_t rhs_depth_stride;
  T* out;
  int64_t out_stride;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  ResultMode mode;
  int64_t prefetch;  // The elements from each one of rhs to one that will be wanted soon.
};

// Any number of rows against any number of columns, all contiguous along the depth.
template <class T>
struct DotColumns {
  const T* lhs;
  int64_t lhs_stride;
  const T* rhs;
  int64_t rhs_stride;
  T* out;
  int64_t out_row_stride;
  int64_t out_column_stride;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  ResultMode mode;
  int64_t prefetch;
};

template <class T>
struct DenseKernels {
  int lanes;
  int tile_width;
  void (*multiply_tiles)(const TileRow<T>&);
  void (*multiply_dots)(const DotColumns<T>&);
  // Copies a row of columns into its place in each panel.
  void (*spread_over_panels)(const T* row, int64_t columns, T* out, int64_t panel_stride,
                             int64_t prefetch);
};

NYBBLE_PER_ISA(template <class T> const DenseKernels<T>& dense_kernels();)

}  // namespace nybble::library
