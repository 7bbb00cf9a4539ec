// The sliding windows of convolution, reduce_window and select_and_scatter.
#pragma once

#include <span>

#include "ir/builder.h"

namespace nybble::ir {

// How a window moves along one axis. The input is dilated and then padded; negative padding cuts.
struct Window {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t pad_low = 0;
  int64_t pad_high = 0;
  int64_t input_dilation = 1;
  int64_t tap_dilation = 1;

  int64_t padded_size(int64_t input_size) const;
  // How many places the window takes on an input of this size.
  int64_t positions(int64_t input_size) const;
  // Without the first and last taps, if they meet only padding in every place.
  Window trimmed(int64_t input_size) const;
};

// x dilated and padded with `fill`, given the window along each of its axes.
Value pad_for_window(Builder& builder, Value x, Value fill, std::span<const Window> window);

// Padding and dilation can make an axis vast, though the windows touch little of it. If so, this
// gives just what they touch, one window after another, and changes `window` to suit.
Value gather_sparse_windows(Builder& builder, Value x, Value fill, int64_t axis, Window& window);

}  // namespace nybble::ir
