#pragma once

#include "ir/builder.h"

namespace nybble::ir {

// Where each update of a scatter goes in the flattened target, as I64, or -1 if it is dropped.
Value scatter_positions(Builder& builder, const Dims& dims, const Values& indices,
                        const ScatterAttrs& attrs);

// The axes of the updates along which the window stays, and only the indices move it. The windows
// are numbered in row-major order along these.
Dims meeting_axes(const ScatterAttrs& attrs);

constexpr int64_t kSpillPeriod = 32;

// A row for every kSpillPeriod windows, with the other axes of the updates.
Shape spill_shape(const ScatterAttrs& attrs, const Shape& updates);

// The window that goes to a row. It is scrambled within its period, so that no pattern of indices
// keeps in step. Passes and kernels each have a type of their own for 64-bit integers.
template <class Integer>
Integer spilled_window(Integer row, int64_t windows) {
  const Integer once = (row * 0x9e3779b1LL) & 0xffffffffLL;
  const Integer twice = (once * (once + 0x2545f491)) & 0xffffffffLL;
  return min(row * kSpillPeriod + shr_unsigned(twice, 27), windows - 1);
}

// The most updates of a Scatter that may meet in one element.
int64_t most_repeats(const Node& scatter);

}  // namespace nybble::ir
