#include "ir/window.h"

#include <algorithm>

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

Window Window::trimmed(int64_t input_size) const {
  const int64_t places = positions(input_size);
  if (places == 0) return *this;
  const int64_t travel = (places - 1) * stride;
  const int64_t unreached = padded_size(input_size) - travel - dilated(taps, tap_dilation);
  Window window = *this;
  const auto drop = [&](int64_t& padding, int64_t never_data) {
    const int64_t count =
        std::min(ceil_div(std::max<int64_t>(never_data, 0), tap_dilation), window.taps - 1);
    window.taps -= count;
    padding -= count * tap_dilation;
  };
  if (pad_low > travel) drop(window.pad_low, pad_low - travel);
  if (pad_high > travel) drop(window.pad_high, pad_high - travel - unreached);
  return window;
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
