#pragma once

#include "ir/builder.h"

namespace nybble::ir {

// How the window moves along one spatial dimension. Negative padding cuts.
struct ConvolutionWindow {
  int64_t stride = 1;
  int64_t pad_low = 0;
  int64_t pad_high = 0;
  int64_t lhs_dilation = 1;
  int64_t rhs_dilation = 1;
  bool reversed = false;

  // How many places a kernel of this size takes on an input of this size.
  int64_t positions(int64_t input_size, int64_t kernel_size) const;
};

// StableHLO's convolution. The two operands and the result may all have different types.
struct ConvolutionAttrs {
  Dims lhs_axes;     // Batch, feature, spatial...
  Dims rhs_axes;     // Output feature, input feature, spatial...
  Dims result_axes;  // Batch, feature, spatial...
  std::vector<ConvolutionWindow> windows;
  int64_t feature_groups = 1;
  int64_t batch_groups = 1;

  std::string describe() const;
  void verify(const Node& node) const;
};

Value convolution(Builder& builder, Value lhs, Value rhs, const ConvolutionAttrs& attrs,
                  ElementType result_type);

}  // namespace nybble::ir
