// The builder's ops that rearrange elements.
#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "ir/builder.h"

namespace nybble::ir {
namespace {

// The time to compile one Concatenate grows with the square of its parts.
constexpr int64_t kMaxJoinedParts = 512;

void expect_rank(size_t count, Value x, std::string_view what) {
  require(count == x.rank(), "{}: got {} for an operand of {}", what, count, x.shape());
}

// Appends the starts of a window of `sizes` in x, as indices of a Gather or Scatter.
std::vector<IndexRange> add_window_indices(Builder& builder, Value x, const Values& starts,
                                           const Dims& sizes, Values& operands) {
  expect_rank(starts.size(), x, "start indices");
  expect_rank(sizes.size(), x, "window dimensions");
  const Dims strides = row_major_strides(x.dims());
  std::vector<IndexRange> ranges;
  for (int axis = 0; axis < x.rank(); ++axis) {
    require(sizes[axis] >= 0 && sizes[axis] <= x.dims()[axis], "a window of {} does not fit in {}",
            sizes, x.shape());
    require(starts[axis].rank() == 0 && is_integer(starts[axis].type()),
            "a start index is {}, but should be an integer scalar", starts[axis].shape());
    if (sizes[axis] == x.dims()[axis]) continue;
    ranges.push_back({x.dims()[axis] - sizes[axis], strides[axis]});
    operands.push_back(builder.broadcast(starts[axis], sizes));
  }
  return ranges;
}

}  // namespace

Value Builder::reshape(Value x, const Dims& dims) {
  return x.dims() == dims ? x : add_one(Op::Reshape, {x}, {x.type(), dims});
}

Value Builder::reinterpret(Value x, const Shape& shape) {
  return add_one(Op::Reinterpret, {x}, shape);
}

Value Builder::view(Value x, const Dims& dims, const Dims& strides, int64_t offset) {
  return add_one(Op::View, {x}, {x.type(), dims}, ViewAttrs{offset, strides});
}

Value Builder::broadcast(Value x, const Dims& dims, const Dims& axes) {
  if (dims.empty() && x.rank() == 0 && axes.empty()) return x;
  expect_rank(axes.size(), x, "broadcast dimensions");
  validate_axes(axes, static_cast<int>(dims.size()), "broadcast dimensions");
  const Dims dense = row_major_strides(x.dims());
  Dims strides(dims.size());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dims()[axis] == 1) continue;
    require(x.dims()[axis] == dims[axes[axis]], "cannot broadcast {} to {} along {}", x.shape(),
            dims, axes);
    strides[axes[axis]] = dense[axis];
  }
  return view(x, dims, strides);
}

Value Builder::transpose(Value x, const Dims& permutation) {
  expect_rank(permutation.size(), x, "permutation");
  validate_axes(permutation, x.rank(), "permutation");
  if (std::ranges::is_sorted(permutation)) return x;
  return view(x, pick(x.dims(), permutation), pick(row_major_strides(x.dims()), permutation));
}

Value Builder::slice(Value x, const Dims& start, const Dims& limit, const Dims& steps) {
  expect_rank(start.size(), x, "start indices");
  expect_rank(limit.size(), x, "limit indices");
  expect_rank(steps.size(), x, "strides");
  Dims dims(x.rank());
  Dims strides = row_major_strides(x.dims());
  int64_t offset = 0;
  for (int axis = 0; axis < x.rank(); ++axis) {
    require(0 <= start[axis] && start[axis] <= limit[axis] && limit[axis] <= x.dims()[axis] &&
                steps[axis] > 0,
            "cannot slice {} from {} to {} by {}", x.shape(), start, limit, steps);
    dims[axis] = ceil_div(limit[axis] - start[axis], steps[axis]);
    offset += start[axis] * strides[axis];
    strides[axis] *= dims[axis] > 1 ? steps[axis] : 0;
  }
  return dims == x.dims() ? x : view(x, dims, strides, offset);
}

Value Builder::slice_axis(Value x, int64_t axis, int64_t start, int64_t limit) {
  validate_axes({&axis, 1}, x.rank(), "slice");
  Dims starts(x.rank());
  Dims limits = x.dims();
  starts[axis] = start;
  limits[axis] = limit;
  return slice(x, starts, limits, Dims(x.rank(), 1));
}

Value Builder::reverse(Value x, const Dims& axes) {
  validate_axes(axes, x.rank(), "reverse");
  Dims strides = row_major_strides(x.dims());
  int64_t offset = 0;
  for (const int64_t axis : axes) {
    offset += (x.dims()[axis] - 1) * strides[axis];
    strides[axis] = -strides[axis];
  }
  return view(x, x.dims(), strides, offset);
}

Value Builder::pad(Value x, Value fill, const Dims& low, const Dims& high, const Dims& interior) {
  expect_rank(low.size(), x, "low padding");
  expect_rank(high.size(), x, "high padding");
  expect_rank(interior.size(), x, "interior padding");
  // Cut first, then pad what is left.
  Dims dims(x.rank());
  Dims start(x.rank());
  Dims limit(x.rank());
  PadAttrs attrs{dims, dims, dims};
  for (int axis = 0; axis < x.rank(); ++axis) {
    require(interior[axis] >= 0, "interior padding {} is negative", interior);
    const int64_t size = x.dims()[axis];
    const int64_t pitch = size > 1 ? checked_add(interior[axis], 1) : 1;
    const auto cut = [&](int64_t edge) {
      return edge < 0 ? std::min(ceil_div(checked_mul(edge, -1), pitch), size) : 0;
    };
    dims[axis] = checked_add(checked_add(dilated(size, pitch), low[axis]), high[axis]);
    require(dims[axis] >= 0, "padding {} by {} and {} leaves a negative size", x.shape(), low,
            high);
    start[axis] = cut(low[axis]);
    limit[axis] = std::max(start[axis], size - cut(high[axis]));
    const int64_t kept = limit[axis] - start[axis];
    attrs.low[axis] = kept == 0 ? 0 : low[axis] + start[axis] * pitch;
    attrs.high[axis] = dims[axis] - attrs.low[axis] - dilated(kept, pitch);
    attrs.interior[axis] = kept > 1 ? pitch - 1 : 0;
  }
  return add_one(Op::Pad, {slice(x, start, limit, Dims(x.rank(), 1)), fill}, {x.type(), dims},
                 attrs);
}

Value Builder::concatenate(const Values& parts, int64_t axis) {
  require(!parts.empty(), "concatenate: expected an operand");
  if (std::ssize(parts) > kMaxJoinedParts) {
    Values runs;
    for (auto first = parts.begin(); first != parts.end();) {
      const auto last = std::ranges::next(first, kMaxJoinedParts, parts.end());
      runs.push_back(concatenate({std::exchange(first, last), last}, axis));
    }
    return concatenate(runs, axis);
  }
  Shape shape = parts[0].shape();
  validate_axes({&axis, 1}, shape.rank(), "concatenate");
  shape.dims[axis] = 0;
  for (const Value part : parts) {
    require(part.rank() == shape.rank(), "cannot concatenate {} and {}", parts[0].shape(),
            part.shape());
    shape.dims[axis] = checked_add(shape.dims[axis], part.dims()[axis]);
  }
  return add_one(Op::Concatenate, parts, shape, AxisAttrs{axis});
}

Value Builder::take_along_axis(Value x, Value positions, int64_t axis) {
  GatherAttrs attrs{row_major_strides(x.dims())};
  attrs.ranges = {{x.dims()[axis] - 1, std::exchange(attrs.strides[axis], 0)}};
  return add_one(Op::Gather, {x, positions}, {x.type(), positions.dims()}, std::move(attrs));
}

Value Builder::dynamic_slice(Value x, const Values& starts, const Dims& sizes) {
  Values operands = {x};
  GatherAttrs attrs{row_major_strides(x.dims()),
                    add_window_indices(*this, x, starts, sizes, operands)};
  if (attrs.ranges.empty()) return x;
  return add_one(Op::Gather, operands, {x.type(), sizes}, std::move(attrs));
}

Value Builder::dynamic_update_slice(Value x, Value update, const Values& starts) {
  require(x.type() == update.type(), "cannot update {} with {}", x.shape(), update.shape());
  Values operands = {x, update};
  ScatterAttrs attrs{row_major_strides(x.dims()),
                     add_window_indices(*this, x, starts, update.dims(), operands), true};
  if (attrs.ranges.empty()) return update;
  return add_one(Op::Scatter, operands, x.shape(), std::move(attrs));
}

}  // namespace nybble::ir
