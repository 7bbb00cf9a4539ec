#include "ir/scatter.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace nybble::ir {

Value scatter_positions(Builder& builder, const Dims& dims, std::span<const Value> indices,
                        const ScatterAttrs& attrs) {
  const Shape shape{ElementType::I64, dims};
  const auto constant = [&](int64_t value) { return builder.splat_bits(shape, value); };
  Value position = constant(0);
  const auto advance = [&](Value steps, int64_t stride) {
    position =
        builder.binary(Op::Add, position, builder.binary(Op::Multiply, steps, constant(stride)));
  };
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    advance(builder.iota(shape, axis), attrs.strides[axis]);
  }
  Value inside = builder.splat({ElementType::Bool, dims}, 1);
  for (size_t i = 0; i < indices.size(); ++i) {
    const Value index = builder.convert(indices[i], ElementType::I64);
    const Value limit = constant(attrs.ranges[i].limit);
    const Value is_negative = builder.binary(Op::Less, index, constant(0));
    // A huge unsigned index has become negative.
    const Value clamped =
        builder.select(is_negative, is_signed(indices[i].type()) ? constant(0) : limit,
                       builder.binary(Op::Minimum, index, limit));
    if (!attrs.clamps)
      inside = builder.binary(Op::And, inside, builder.binary(Op::Equal, index, clamped));
    advance(clamped, attrs.ranges[i].stride);
  }
  return builder.select(inside, position, constant(-1));
}

Dims meeting_axes(const ScatterAttrs& attrs) {
  Dims axes = sequence(std::ssize(attrs.strides));
  std::erase_if(axes, [&](int64_t axis) { return attrs.strides[axis] != 0; });
  return axes;
}

int64_t window_count(const ScatterAttrs& attrs, const Dims& update_dims) {
  return product(pick(update_dims, meeting_axes(attrs)));
}

Shape spill_shape(const ScatterAttrs& attrs, const Shape& updates) {
  const Dims meeting = meeting_axes(attrs);
  const int64_t rows = ceil_div(window_count(attrs, updates.dims), kSpillPeriod);
  return {updates.type,
          concat(Dims{rows}, pick(updates.dims, other_axes(updates.rank(), meeting)))};
}

int64_t most_repeats(const Node& scatter) {
  const auto& attrs = scatter.attrs<ScatterAttrs>();
  const int64_t windows = window_count(attrs, ScatterOperands(scatter).dims());
  return attrs.most_repeats == 0 ? windows : std::min(windows, attrs.most_repeats);
}

}  // namespace nybble::ir
