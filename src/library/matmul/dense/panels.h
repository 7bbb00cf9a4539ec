// The loop in which large products of floats spend their time: whole tiles, of packed panels.
#pragma once

#include <cstddef>
#include <cstdint>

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
  Lookahead ahead;
};

NYBBLE_PER_ISA(template <class T> void multiply_panels(PanelBlock<T>& block);)

}  // namespace nybble::library
