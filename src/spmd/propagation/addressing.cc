#include "spmd/propagation/addressing.h"

#include <algorithm>

#include "base/scalar.h"
#include "ir/match.h"
#include "ir/scatter.h"

namespace nybble::spmd {
namespace {

using ir::Op;
using Steps = std::vector<Walk::Step>;

// Gives the steps that move by whole units to a stretch. Nothing if the others could carry into it.
std::optional<Steps> separate(const Steps& steps, int stretch, int64_t unit, int64_t offset) {
  Steps result;
  int64_t least = offset % unit;
  int64_t most = least;
  for (Walk::Step step : steps) {
    if (step.stride != 0 && step.stretch == kNoAxis && step.stride % unit == 0) {
      step.stretch = stretch;
    } else if (step.stride != 0 && step.stretch == kNoAxis) {
      const int64_t within = unit / std::abs(step.stride);
      if (unit % step.stride == 0 && step.size > within && step.size % within == 0) {
        result.push_back({step.axis, step.size / within, step.stride * within, stretch});
        step.size = within;
      }
      (step.stride < 0 ? least : most) += step.stride * (step.size - 1);
    }
    result.push_back(step);
  }
  return least >= 0 && most < unit ? std::optional(std::move(result)) : std::nullopt;
}

// An element of integers that are constants, perhaps repeated and strung together.
std::optional<int64_t> constant_element(ir::Value x, int64_t position) {
  x = ir::strip_reshapes(x);
  if (const Tensor* tensor = ir::constant_of(x))
    return decode_integer(tensor->bits(position), x.type());
  if (const auto* view = x.node->attributes.find<ir::ViewAttrs>()) {
    if (std::ranges::count(view->strides, 0) < x.rank()) return std::nullopt;
    return constant_element(x.node->operands[0], view->offset);
  }
  if (x.op() != Op::Concatenate || x.dims()[x.node->attrs<ir::AxisAttrs>().axis] != x.count()) {
    return std::nullopt;
  }
  for (const ir::Value part : x.node->operands) {
    if (position < part.count()) return constant_element(part, position);
    position -= part.count();
  }
  return std::nullopt;
}

// If it is the same for all windows, and within its range.
std::optional<int64_t> constant_index(ir::Value index, int64_t limit) {
  if (index.op() != Op::View && index.count() > 1) return std::nullopt;
  const std::optional<int64_t> start = constant_element(index, 0);
  return start >= 0 && start <= limit ? start : std::nullopt;
}

}  // namespace

bool is_plain_view(const ir::Node& node) {
  return node.op == Op::View || node.kind() == ir::OpKind::Alias;
}

PlainView::PlainView(const ir::Node& node)
    : source(node.operands[0].dims()), dims(node.shape().dims) {
  if (node.op == Op::Reinterpret) {
    source.push_back(bit_width(node.operands[0].type()));
    dims.push_back(bit_width(node.shape().type));
  }
  view =
      node.op == Op::View ? node.attrs<ir::ViewAttrs>() : ir::ViewAttrs{0, row_major_strides(dims)};
}

Walk::Walk(const PlainView& plain) {
  for (int axis = 0; axis < std::ssize(plain.dims); ++axis) {
    const int64_t size = plain.dims[axis];
    steps.push_back({axis, size, size > 1 ? plain.view.strides[axis] : 0});
  }
  const Dims units = row_major_strides(plain.source);
  int64_t offset = plain.view.offset;
  int first = 0;
  for (int axis = 0; axis < std::ssize(units); ++axis) {
    const int64_t unit = units[axis];
    std::optional<Steps> apart = separate(steps, static_cast<int>(stretches.size()), unit, offset);
    if (!apart) continue;
    steps = *std::move(apart);
    stretches.push_back({first, axis + 1, unit, offset / unit});
    offset %= unit;
    first = axis + 1;
  }
}

std::optional<Indexing> Indexing::of(const ir::Node& node) {
  Indexing indexing{node.operands[0].dims()};
  if (const auto* gather = node.attributes.find<ir::GatherAttrs>()) {
    indexing.windows = node.shape().dims;
    indexing.strides = gather->strides;
    indexing.ranges = gather->ranges;
  } else {
    indexing.windows = ir::ScatterOperands(node).dims();
    indexing.strides = node.attrs<ir::ScatterAttrs>().strides;
    indexing.ranges = node.attrs<ir::ScatterAttrs>().ranges;
  }
  indexing.axes.resize(indexing.source.size());

  // An axis of one element has the stride of the axis before it, so the first match is meant.
  const Dims units = row_major_strides(indexing.source);
  const auto claim = [&](int64_t stride, int Axis::* role, int claimant) {
    const size_t axis = std::ranges::find(units, stride) - units.begin();
    return axis < units.size() && std::exchange(indexing.axes[axis].*role, claimant) == kNoAxis;
  };
  for (int axis = 0; axis < std::ssize(indexing.windows); ++axis) {
    const int64_t stride = indexing.strides[axis];
    if (stride != 0 && indexing.windows[axis] > 1 && !claim(stride, &Axis::walker, axis)) return {};
  }
  for (int index = 0; index < std::ssize(indexing.ranges); ++index) {
    const auto [limit, stride] = indexing.ranges[index];
    if (limit > 0 && !claim(stride, &Axis::index, index)) return {};
  }
  for (size_t axis = 0; axis < units.size(); ++axis) {
    auto& [walker, index, start] = indexing.axes[axis];
    if (index != kNoAxis) {
      const auto indices = std::span(node.operands).last(indexing.ranges.size());
      start = constant_index(indices[index], indexing.ranges[index].limit);
    }
    const int64_t reach = (walker == kNoAxis ? 1 : indexing.windows[walker]) +
                          (index == kNoAxis ? 0 : indexing.ranges[index].limit);
    if (reach > indexing.source[axis]) return {};
  }
  return indexing;
}

}  // namespace nybble::spmd
