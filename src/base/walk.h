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

}  // namespace nybble
