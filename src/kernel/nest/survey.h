// Finds the loops that a nest needs, and how they move through memory.
#pragma once

#include <vector>

#include "kernel/nest/fusion.h"
#include "kernel/nest/index.h"

namespace nybble::kernel {

struct LoopAxis {
  int64_t extent;
  bool serial;  // Its steps meet in one output element, so threads cannot share it.
};

struct Survey {
  struct Visit {
    int array;  // A position among the inputs, or for a store among the outputs.
    bool stores;
    int bits;
    Index index;
  };

  // A row-major factoring of the nest's elements: as few axes as make its indices affine.
  std::vector<LoopAxis> axes;
  IndexSpace space;
  Index flat;
  std::vector<Visit> visits;
  struct Edge {
    int axis;
    int64_t position;
  };
  std::vector<Edge> edges;  // Where a pad or a concatenation turns to another operand.
  int cost = 0;             // The arithmetic for one point, in instructions.
  int row_cost = 0;         // The part of that which is the same all along the last axis.
  bool has_wide_lanes = false;
  // Of the widest value that varies. A float of any width is computed in at least 32.
  int widest_bits = 8;
  AxisSet meeting_axes = 0;  // Of a scatter that spills: those that count its windows.
};

Survey survey_nest(const Fusion& fusion, const Nest& nest);

// The flat index of the point with these coordinates, over all axes or the parallel ones.
Index flatten(const std::vector<LoopAxis>& axes, const std::vector<Index>& coordinates,
              bool with_serial_axes);

}  // namespace nybble::kernel
