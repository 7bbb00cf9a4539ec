#include "spmd/processes/local_op.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ir/convolution.h"
#include "ir/custom_call.h"
#include "ir/match.h"
#include "ir/routine.h"

namespace nybble::spmd {
namespace {

using ir::Builder;
using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;

Box box_along(const Dims& dims, const ir::AxisFactors& axes, const Work& work) {
  Box box = Box::whole(dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (axes[axis].empty() || !work.cuts(axes[axis][0])) continue;
    box.start[axis] = work.box.start[axes[axis][0]];
    box.dims[axis] = work.box.dims[axes[axis][0]];
  }
  return box;
}

// The node with its own results' shapes, and perhaps other attributes.
LocalOp::Build rebuild(const Node& node, const LocalOp& local, const Work& work,
                       ir::Attributes attributes) {
  std::vector<Shape> shapes = node.shapes;
  for (size_t i = 0; i < shapes.size(); ++i) {
    shapes[i] = {work.terms > 1 ? term_type(node, i) : shapes[i].type, local.results[i].dims};
  }
  return [&node, shapes, attributes = std::move(attributes)](Builder& builder, const Values& x) {
    return builder.add({node.op, x, shapes, attributes, node.regions});
  };
}

// The padding that makes a stretch of a dilated axis out of the elements that lie in it.
struct Padding {
  int64_t low;
  int64_t high;
};

// `first` and `last` may lie outside the axis. At least one element is kept.
Padding keep_between(Box& box, size_t axis, int64_t size, int64_t pitch, int64_t first,
                     int64_t last) {
  const int64_t low = std::clamp<int64_t>(ceil_div(first, pitch), 0, size - 1);
  const int64_t high = std::clamp(floor_div(last, pitch), low, size - 1);
  box.start[axis] = low;
  box.dims[axis] = high - low + 1;
  return {low * pitch - first, last - high * pitch};
}

LocalOp local_pad(const Node& node, const Work& work) {
  LocalOp local = aligned_op(node, work);
  ir::PadAttrs pad = node.attrs<ir::PadAttrs>();
  for (size_t axis = 0; axis < pad.low.size(); ++axis) {
    const auto [low, high] =
        keep_between(local.operands[0], axis, node.operands[0].dims()[axis], pad.interior[axis] + 1,
                     work.box.start[axis] - pad.low[axis], work.box.end(axis) - 1 - pad.low[axis]);
    pad.low[axis] = low;
    pad.high[axis] = high;
  }
  local.build = [pad](Builder& builder, const Values& x) {
    return Values{builder.pad(x[0], x[1], pad.low, pad.high, pad.interior)};
  };
  return local;
}

LocalOp local_concatenation(const Node& node, const Work& work) {
  LocalOp local = aligned_op(node, work);
  const int64_t axis = node.attrs<ir::AxisAttrs>().axis;
  Box shifted = work.box;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    local.operands[i] = intersection(shifted, Box::whole(node.operands[i].dims()));
    shifted.start[axis] -= node.operands[i].dims()[axis];
  }
  return local;
}

LocalOp local_convolution(const Node& node, const Work& work) {
  LocalOp local = aligned_op(node, work);
  ir::ConvolutionAttrs attrs = node.attrs<ir::ConvolutionAttrs>();
  for (int i = 0; i < std::ssize(attrs.windows); ++i) {
    const int positions = ConvolutionFactors::positions(i);
    const int taps = ConvolutionFactors::taps(i);
    if (!work.cuts(positions) && !work.cuts(taps)) continue;
    ir::ConvolutionWindow& window = attrs.windows[i];
    const int64_t skipped =
        window.reversed ? window.taps - work.box.end(taps) : work.box.start[taps];
    window.taps = work.box.dims[taps];
    const int64_t first =
        work.box.start[positions] * window.stride + skipped * window.tap_dilation - window.pad_low;
    const int64_t last = first + (work.box.dims[positions] - 1) * window.stride +
                         (window.taps - 1) * window.tap_dilation;
    const int64_t axis = attrs.lhs_axes[i + 2];
    const auto [low, high] = keep_between(local.operands[0], axis, node.operands[0].dims()[axis],
                                          window.input_dilation, first, last);
    window.pad_low = low;
    window.pad_high = high;
  }
  local.build = rebuild(node, local, work, std::move(attrs));
  return local;
}

// Only the first term starts from the initial value.
LocalOp local_reduction(const Node& node, const Work& work) {
  LocalOp local = aligned_op(node, work);
  const std::optional<Op> monoid = reduction_of(node);
  if (work.terms == 1 || !monoid) return local;
  local.build = [&node, monoid = *monoid, is_first = work.term == 0](Builder& builder,
                                                                     const Values& x) {
    const ElementType type = term_type(node, 0);
    const Value initial =
        is_first ? builder.convert(x[1], type) : identity_of(builder, monoid, {type, {}});
    return builder.reduce({builder.convert(x[0], type)}, {initial}, node.attrs<ir::ReduceAttrs>(),
                          ir::binary_region(monoid, type));
  };
  return local;
}

LocalOp local_routine(const Node& node, const Work& work) {
  LocalOp local = aligned_op(node, work);
  const ir::Routine& whole = *node.attrs<ir::RoutineAttrs>().routine;
  int64_t batch = whole.batch() * work.box.count();
  for (const Factor& factor : work.rule.factors) batch /= factor.size;
  local.build = rebuild(node, local, work, ir::RoutineAttrs{whole.with_batch(batch)});
  return local;
}

LocalOp local_foreign_call(const Node& node, const Work& work) {
  LocalOp local = aligned_op(node, work);
  ir::ForeignCallAttrs attrs = node.attrs<ir::ForeignCallAttrs>();
  for (Dims& dims : attrs.operand_dims) std::ranges::copy(work.box.dims, dims.begin());
  for (Dims& dims : attrs.result_dims) std::ranges::copy(work.box.dims, dims.begin());
  local.build = rebuild(node, local, work, std::move(attrs));
  return local;
}

}  // namespace

Value identity_of(Builder& builder, Op monoid, const Shape& shape) {
  return builder.splat_bits(shape, ir::identity_bits(monoid, real_type(shape.type)));
}

std::optional<Op> reduction_of(const Node& node) {
  return node.regions.empty() ? Op::Add : ir::monoid_of(*node.regions[0]);
}

ElementType term_type(const Node& node, size_t result) {
  const ElementType type = node.shapes[result].type;
  const std::optional<Op> monoid = reduction_of(node);
  const bool rounds = node.op != Op::Gather && (monoid == Op::Add || monoid == Op::Multiply);
  return rounds && is_narrow_float(type) ? ElementType::F32 : type;
}

LocalOp aligned_op(const Node& node, const Work& work) {
  LocalOp local;
  auto axes = work.rule.arrays.begin();
  for (const Value x : node.operands) local.operands.push_back(box_along(x.dims(), *axes++, work));
  for (const Shape& x : node.shapes) local.results.push_back(box_along(x.dims, *axes++, work));
  local.build = rebuild(node, local, work, node.attributes);
  return local;
}

LocalOp local_op(const Node& node, const Work& work) {
  switch (node.op) {
    case Op::Pad:
      return local_pad(node, work);
    case Op::Concatenate:
      return local_concatenation(node, work);
    case Op::Convolution:
      return local_convolution(node, work);
    case Op::Reduce:
      return local_reduction(node, work);
    case Op::Gather:
    case Op::Scatter:
      return local_indexing(node, work);
    case Op::Routine:
      return local_routine(node, work);
    case Op::CustomCall:
      return local_foreign_call(node, work);
    default:
      return aligned_op(node, work);
  }
}

}  // namespace nybble::spmd
