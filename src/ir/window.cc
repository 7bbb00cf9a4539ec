#include "ir/window.h"

#include "base/arithmetic.h"

namespace nybble::ir {
namespace {

// For each tap of each window, its element of the input, or a negative number for padding.
Value tapped_elements(Builder& builder, const Window& window, int64_t input_size) {
  const Shape shape{ElementType::I64, {window.positions(input_size), window.taps}};
  const auto with = [&](Op op, Value x, int64_t number) {
    return builder.binary(op, x, builder.splat_bits(shape, number));
  };
  const Value padded_place =
      builder.binary(Op::Add, with(Op::Multiply, builder.iota(shape, 0), window.stride),
                     with(Op::Multiply, builder.iota(shape, 1), window.tap_dilation));
  const Value place = with(Op::Subtract, padded_place, window.pad_low);
  const Value element = with(Op::Divide, place, window.input_dilation);
  const Value is_element = builder.binary(
      Op::And, builder.binary(Op::Equal, with(Op::Multiply, element, window.input_dilation), place),
      with(Op::Less, element, input_size));
  return builder.reshape(builder.select(is_element, element, builder.splat(shape, -1)),
                         {shape.count()});
}

}  // namespace

int64_t Window::padded_size(int64_t input_size) const {
  return checked_add(checked_add(dilated(input_size, input_dilation), pad_low), pad_high);
}

int64_t Window::positions(int64_t input_size) const {
  require(stride > 0 && input_dilation > 0 && tap_dilation > 0,
          "window strides and dilations must be positive");
  const int64_t padded = padded_size(input_size);
  const int64_t span = dilated(taps, tap_dilation);
  return padded <= 0 || span > padded ? 0 : checked_add((padded - span) / stride, 1);
}

Value pad_for_window(Builder& builder, Value x, Value fill, std::span<const Window> window) {
  Dims low;
  Dims high;
  Dims interior;
  for (const Window& along : window) {
    low.push_back(along.pad_low);
    high.push_back(along.pad_high);
    interior.push_back(along.input_dilation - 1);
  }
  return builder.pad(x, fill, low, high, interior);
}

Value gather_sparse_windows(Builder& builder, Value x, Value fill, int64_t axis, Window& window) {
  const int64_t size = x.dims()[axis];
  const double touched = static_cast<double>(window.positions(size)) * window.taps;
  if (window.padded_size(size) <= 2 * (size + touched)) return x;

  const Value elements = tapped_elements(builder, window, size);
  window = {.taps = window.taps, .stride = window.taps};
  Shape shape = x.shape();
  shape.dims[axis] = elements.count();
  const Value padding = builder.broadcast(fill, shape.dims);
  if (x.count() == 0) return padding;

  const Value indices = builder.broadcast(elements, shape.dims, {axis});
  return builder.select(builder.binary(Op::Less, indices, builder.splat(indices.shape(), 0)),
                        padding, builder.take_along_axis(x, indices, axis));
}

}  // namespace nybble::ir
