#include "ir/convolution.h"

#include "base/arithmetic.h"

namespace nybble::ir {
namespace {

void validate_order(const Dims& axes, int rank, std::string_view what) {
  require(std::ssize(axes) == rank, "the {} {} do not name {} dimensions", what, axes, rank);
  validate_axes(axes, rank, what);
}

void validate_groups(const Dims& input, const Dims& kernel, const ConvolutionAttrs& attrs) {
  const int64_t features = attrs.feature_groups;
  const int64_t batches = attrs.batch_groups;
  require(features > 0 && batches > 0 && (features == 1 || batches == 1),
          "the feature and batch group counts {} and {} must be positive, and one of them 1",
          features, batches);
  require(input[0] % batches == 0, "a batch of {} does not split into {} groups", input[0],
          batches);
  require(input[1] == checked_mul(kernel[1], features),
          "the input has {} features, but the kernel takes {} in each of {} groups", input[1],
          kernel[1], features);
  require(kernel[0] % (features * batches) == 0, "{} output features do not split into {} groups",
          kernel[0], features * batches);
}

void validate_operands(const Shape& lhs, const Shape& rhs, const ConvolutionAttrs& attrs) {
  const int rank = static_cast<int>(attrs.windows.size()) + 2;
  require(lhs.rank() == rank && rhs.rank() == rank,
          "with {} spatial dimensions, {} and {} must both have rank {}", rank - 2, lhs, rhs, rank);
  validate_order(attrs.lhs_axes, rank, "input dimensions");
  validate_order(attrs.rhs_axes, rank, "kernel dimensions");
  validate_order(attrs.result_axes, rank, "output dimensions");
  validate_groups(pick(lhs.dims, attrs.lhs_axes), pick(rhs.dims, attrs.rhs_axes), attrs);
}

Dims result_dims(const Shape& lhs, const Shape& rhs, const ConvolutionAttrs& attrs) {
  const Dims input = pick(lhs.dims, attrs.lhs_axes);
  const Dims kernel = pick(rhs.dims, attrs.rhs_axes);
  Dims dims(lhs.rank());
  dims[attrs.result_axes[0]] = input[0] / attrs.batch_groups;
  dims[attrs.result_axes[1]] = kernel[0];
  for (int i = 2; i < lhs.rank(); ++i) {
    const Window& window = attrs.windows[i - 2];
    require(window.taps == kernel[i], "a window has {} taps, but the kernel has {}", window.taps,
            kernel[i]);
    dims[attrs.result_axes[i]] = window.positions(input[i]);
  }
  return dims;
}

}  // namespace

std::string ConvolutionAttrs::describe() const {
  std::string text = fmt::format("axes={}x{}->{} groups={},{}{}", lhs_axes, rhs_axes, result_axes,
                                 feature_groups, batch_groups, highest ? " highest" : "");
  for (const ConvolutionWindow& window : windows) {
    text += fmt::format(" (stride={} pad={},{} dilation={},{}{})", window.stride, window.pad_low,
                        window.pad_high, window.input_dilation, window.tap_dilation,
                        window.reversed ? " reversed" : "");
  }
  return text;
}

void ConvolutionAttrs::verify(const Node& node) const {
  require(node.operands.size() == 2 && node.shapes.size() == 1, "expected two operands");
  validate_operands(node.operands[0].shape(), node.operands[1].shape(), *this);
  const Dims dims = result_dims(node.operands[0].shape(), node.operands[1].shape(), *this);
  require(node.shape().dims == dims, "the result is {}, but should be {}", node.shape(), dims);
}

Value convolution(Builder& builder, Value lhs, Value rhs, ConvolutionAttrs attrs,
                  ElementType result_type) {
  validate_operands(lhs.shape(), rhs.shape(), attrs);
  for (size_t i = 0; i < attrs.windows.size(); ++i)
    attrs.windows[i].taps = rhs.dims()[attrs.rhs_axes[i + 2]];
  const Shape shape{result_type, result_dims(lhs.shape(), rhs.shape(), attrs)};
  return builder.add({Op::Convolution, {lhs, rhs}, {shape}, attrs})[0];
}

}  // namespace nybble::ir
