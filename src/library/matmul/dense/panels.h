// The loop in which large products of floats spend their time: whole tiles, of packed panels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "library/matmul/dense/kernels.h"
#include "library/matmul/lookahead.h"

namespace nybble::library {

constexpr int kLeastPanelRows = 3;

// As a TileRow, but for any number of rows from kLeastPanelRows on, and for whole panels only.
template <class T>
struct PanelBlock : TileRow<T> {
  // If not null, the panels are not yet packed. The first rows pack them from here as they go.
  const T* source = nullptr;
  int64_t source_stride = 0;
  // All rows pass along one panel before the next, which may then take its place.
  bool by_panels = false;
  bool fetches_lhs = false;  // Its next rows, which are contiguous.
  Lookahead ahead;
};

NYBBLE_PER_ISA(template <class T> void multiply_panels(PanelBlock<T>& block);)

// Multiplies any block, with that loop as far as it goes.
template <class T>
class Panels {
 public:
  Panels() {
    if constexpr (std::is_floating_point_v<T>)
      multiply_whole_ = NYBBLE_FOR_THIS_CPU(multiply_panels<T>);
  }

  int64_t lanes() const { return kernels_.lanes; }
  int64_t width() const { return kernels_.tile_width; }

  // The columns that the loop takes, and so can pack.
  int64_t whole_columns(const TileRow<T>& job) const {
    const bool suits =
        multiply_whole_ && job.rows >= kLeastPanelRows && job.rhs_depth_stride == width();
    return suits ? job.columns / width() * width() : 0;
  }

  void multiply(PanelBlock<T>& block) const {
    const int64_t done = whole_columns(block);
    if (done > 0) multiply_whole_(block);
    block.source = nullptr;
    if (done == block.columns) return;
    TileRow<T> job = block;
    job.rhs += done / width() * job.panel_stride;
    job.out += done;
    job.columns -= done;
    const bool is_narrow = std::is_floating_point_v<T> && job.columns <= lanes();
    for (int64_t left = block.rows; left > 0; left -= job.rows) {
      job.rows = is_narrow && left >= 2 * kTileRows ? 2 * kTileRows : next_tile_rows(left);
      kernels_.multiply_tiles(job);
      job.lhs += job.rows * job.lhs_stride;
      job.out += job.rows * job.out_stride;
    }
  }

 private:
  const DenseKernels<T>& kernels_ = NYBBLE_FOR_THIS_CPU(dense_kernels<T>());
  void (*multiply_whole_)(PanelBlock<T>&) = nullptr;
};

}  // namespace nybble::library
