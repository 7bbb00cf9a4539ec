// Views, gathers and scatters address their source by strides. This finds its axes again.
#pragma once

#include <optional>

#include "ir/core_attrs.h"

namespace nybble::spmd {

constexpr int kNoAxis = -1;

// A view, a reshape or a reinterpretation as a view. The last has one more axis, of bits, on
// either side.
struct PlainView {
  explicit PlainView(const ir::Node& node);

  Dims source;
  Dims dims;
  ir::ViewAttrs view;
};

bool is_plain_view(const ir::Node& node);

// How a view moves through its source.
struct Walk {
  explicit Walk(const PlainView& plain);

  // Axes of the source that the view tells apart from the others. Usually it is just one.
  struct Stretch {
    int first;
    int end;
    int64_t unit;   // The stride of the last.
    int64_t start;  // In units.
  };
  // An axis of the result, or a part of one that runs through several stretches.
  struct Step {
    int axis;
    int64_t size;
    int64_t stride;
    int stretch = kNoAxis;  // None if it repeats.
  };

  std::vector<Stretch> stretches;
  std::vector<Step> steps;  // In row-major order.
};

// What moves a gather or a scatter along each axis of its source.
struct Indexing {
  struct Axis {
    int walker = kNoAxis;  // An axis of the windows.
    int index = kNoAxis;   // A position among the indices.
    // Where the windows start, unless that takes the program's data to know.
    std::optional<int64_t> start = 0;
  };

  // Nothing unless every stride is that of an axis.
  static std::optional<Indexing> of(const ir::Node& node);

  Dims source;
  Dims windows;
  Dims strides;
  std::vector<ir::IndexRange> ranges;
  std::vector<Axis> axes;
};

}  // namespace nybble::spmd
