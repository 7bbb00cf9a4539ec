#pragma once

#include "base/shape.h"

namespace nybble {

// Steps through an array along several axes, in row-major order.
struct Walk {
  Dims sizes;
  Dims strides;
};

// The same steps, without axes of one element, and with axes that continue each other as one.
Walk merge_axes(const Dims& sizes, const Dims& strides);

// The most equal parts of an array of `count` elements such that the first `outer_axes` of a walk
// from `offset` pass through them in turn, each in an equal number of steps.
int64_t parts_in_turn(const Walk& walk, size_t outer_axes, int64_t offset, int64_t count);

}  // namespace nybble
