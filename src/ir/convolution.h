#pragma once

#include "ir/window.h"

namespace nybble::ir {

struct ConvolutionWindow : Window {
  bool reversed = false;
};

// StableHLO's convolution. The two operands and the result may all have different types.
struct ConvolutionAttrs {
  Dims lhs_axes;     // Batch, feature, spatial...
  Dims rhs_axes;     // Output feature, input feature, spatial...
  Dims result_axes;  // Batch, feature, spatial...
  std::vector<ConvolutionWindow> windows;
  int64_t feature_groups = 1;
  int64_t batch_groups = 1;
  bool highest = false;  // Precision HIGHEST: only the products that are written.

  std::string describe() const;
  void verify(const Node& node) const;
};

// Takes the taps of each window from the kernel.
Value convolution(Builder& builder, Value lhs, Value rhs, ConvolutionAttrs attrs,
                  ElementType result_type);

}  // namespace nybble::ir
