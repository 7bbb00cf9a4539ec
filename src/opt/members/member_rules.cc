#include "opt/members/member_rules.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ir/core_attrs.h"
#include "ir/dot.h"
#include "ir/routine.h"
#include "ir/scatter.h"
#include "ir/sort.h"

namespace nybble::opt {
namespace {

using ir::Op;

// Along an axis, each member has `steps` consecutive coordinates, and they may all come again.
struct Place {
  int64_t axis;
  int64_t steps;

  int64_t stride_in(ir::Value value) const { return row_major_strides(value.dims())[axis] * steps; }
};

// The axis that passes through all the members of an array, if it moves by `strides`.
std::optional<Place> find_members(const Dims& dims, const Dims& strides, int64_t stride,
                                  int64_t members) {
  for (int64_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] > 1 && strides[axis] > 0 && stride % strides[axis] == 0 &&
        dims[axis] % (stride / strides[axis] * members) == 0) {
      return Place{axis, stride / strides[axis]};
    }
  }
  return std::nullopt;
}

std::optional<Place> find_members(const Shape& shape, int64_t stride, int64_t members) {
  return find_members(shape.dims, row_major_strides(shape.dims), stride, members);
}

// The addressing of a view, a gather or a scatter.
struct Access {
  Dims dims;
  Dims strides;
  std::vector<ir::IndexRange> ranges;
  int64_t offset = 0;
  int64_t array_count = 0;

  static Access of(const ir::Node& node) {
    const int64_t count = node.operands[0].count();
    if (const auto* view = node.attributes.find<ir::ViewAttrs>())
      return {node.shape().dims, view->strides, {}, view->offset, count};
    if (const auto* gather = node.attributes.find<ir::GatherAttrs>())
      return {node.shape().dims, gather->strides, gather->ranges, 0, count};
    const auto& scatter = node.attrs<ir::ScatterAttrs>();
    return {ir::ScatterOperands(node).dims(), scatter.strides, scatter.ranges, 0, count};
  }

  // For a piece of the array. False if anything but the members' axis moves between members.
  bool narrow(Place place, const Cutting& cutting) {
    const int64_t stride = strides[place.axis] * place.steps;
    if (stride == 0) return true;
    const int64_t period = stride * cutting.members;
    if (stride < 0 || array_count % period != 0) return false;
    int64_t least = offset % period;
    int64_t most = least + stride - strides[place.axis];
    offset = offset / period * stride * cutting.piece_members + least;
    const auto move = [&](int64_t& step, int64_t count) {
      const int64_t periods = floor_div(step + period / 2, period);
      const int64_t rest = step - periods * period;
      (rest < 0 ? least : most) += rest * count;
      step = periods * stride * cutting.piece_members + rest;
    };
    for (int64_t axis = 0; axis < dims.size(); ++axis) {
      if (axis != place.axis) move(strides[axis], dims[axis] - 1);
    }
    for (ir::IndexRange& range : ranges) move(range.stride, range.limit);
    return least >= 0 && most < stride;
  }
};

// Where the members are among the points that a node's Access walks over.
std::optional<Place> walked_members(const ir::Node& node, const Access& access, int64_t stride,
                                    int64_t members) {
  return node.op == Op::Scatter ? find_members(access.dims, access.strides, stride, members)
                                : find_members(node.shape(), stride, members);
}

std::optional<Dims> through_access(const ir::Node& node, int64_t stride, const Cutting& cutting) {
  Access access = Access::of(node);
  const std::optional<Place> place = walked_members(node, access, stride, cutting.members);
  if (!place || !access.narrow(*place, cutting)) return std::nullopt;
  Dims strides(node.operands.size(), row_major_strides(access.dims)[place->axis] * place->steps);
  std::fill_n(strides.begin(), node.shapes.size(), access.strides[place->axis] * place->steps);
  return strides;
}

Dims through_dot(const ir::Node& node, Place place) {
  const auto& dot = node.attrs<ir::DotAttrs>();
  const ir::Value lhs = node.operands[0];
  const ir::Value rhs = node.operands[1];
  const auto along = [&](ir::Value x, int64_t axis) {
    return Place{axis, place.steps}.stride_in(x);
  };
  if (place.axis < dot.lhs_batch.size())
    return {along(lhs, dot.lhs_batch[place.axis]), along(rhs, dot.rhs_batch[place.axis])};
  const Dims rows = other_axes(lhs.rank(), concat(dot.lhs_batch, dot.lhs_contracting));
  const Dims columns = other_axes(rhs.rank(), concat(dot.rhs_batch, dot.rhs_contracting));
  const size_t free = place.axis - dot.lhs_batch.size();
  if (free < rows.size()) return {along(lhs, rows[free]), 0};
  return {0, along(rhs, columns[free - rows.size()])};
}

int64_t batch_of(const ir::Node& node) {
  return node.op == Op::Routine ? node.attrs<ir::RoutineAttrs>().routine->batch() : 0;
}

std::optional<Dims> through_routine(const ir::Node& node, int64_t stride) {
  const int64_t batch = batch_of(node);
  if (batch == 0 || stride % (node.shape().count() / batch) != 0) return std::nullopt;
  const int64_t parts = stride / (node.shape().count() / batch);
  Dims strides;
  for (const ir::Value operand : node.operands) strides.push_back(operand.count() / batch * parts);
  return strides;
}

// The axis of every operand that is not a scalar.
std::optional<int64_t> operand_axis(const ir::Node& node, int64_t axis) {
  const auto unless = [&](bool mixes) { return mixes ? std::nullopt : std::optional(axis); };
  switch (node.op) {
    case Op::Pad:
      return unless(node.operands[0].dims()[axis] != node.shape().dims[axis]);
    case Op::Concatenate:
      return unless(node.attrs<ir::AxisAttrs>().axis == axis);
    case Op::Cumulate:
      return unless(node.attrs<ir::CumulateAttrs>().axis == axis);
    case Op::Sort:
      return unless(node.attrs<ir::SortAttrs>().axis == axis);
    case Op::Reduce:
    case Op::SumProducts:
      return other_axes(node.operands[0].rank(), node.attrs<ir::ReduceAttrs>().axes)[axis];
    default:
      return unless(node.kind() != ir::OpKind::Elementwise);
  }
}

}  // namespace

std::optional<int64_t> stride_in_first_result(ir::Value result, int64_t stride) {
  const int64_t batch = batch_of(*result.node);
  if (batch == 0 || result.index == 0) return stride;
  const int64_t each = result.count() / batch;
  if (each == 0 || stride % each != 0) return std::nullopt;
  return stride / each * (result.node->shape().count() / batch);
}

bool Cutting::can_narrow(const Shape& shape, int64_t stride) const {
  return stride == 0 || (!is_packed(shape.type) && find_members(shape, stride, members));
}

Shape Cutting::narrowed(Shape shape, int64_t stride) const {
  if (stride == 0) return shape;
  int64_t& size = shape.dims[find_members(shape, stride, members)->axis];
  size = size / members * piece_members;
  return shape;
}

std::optional<Dims> Cutting::operand_strides(const ir::Node& node, int64_t stride) const {
  if (stride == 0) return Dims(node.operands.size());
  if (node.op == Op::Reshape) return Dims{stride};
  if (node.op == Op::Reinterpret) {
    const int64_t bits = stride * bit_width(node.shape().type);
    const int64_t each = bit_width(node.operands[0].type());
    return bits % each == 0 ? std::optional(Dims{bits / each}) : std::nullopt;
  }
  if (node.op == Op::View || node.op == Op::Gather || node.op == Op::Scatter)
    return through_access(node, stride, *this);
  if (node.op == Op::Routine) return through_routine(node, stride);
  const Place place = *find_members(node.shape(), stride, members);
  if (node.op == Op::Dot) return through_dot(node, place);
  const std::optional<int64_t> axis = operand_axis(node, place.axis);
  if (!axis) return std::nullopt;
  Dims strides;
  for (const ir::Value operand : node.operands)
    strides.push_back(operand.rank() == 0 ? 0 : Place{*axis, place.steps}.stride_in(operand));
  return strides;
}

ir::Node Cutting::narrowed(const ir::Node& node, int64_t stride) const {
  ir::Node piece = node;
  for (Shape& shape : piece.shapes) {
    const int64_t batch = batch_of(node);
    const int64_t own =
        batch == 0 ? stride : stride / (node.shape().count() / batch) * (shape.count() / batch);
    shape = narrowed(shape, own);
  }
  if (stride != 0 && node.op == Op::Routine) {
    const ir::Routine& whole = *node.attrs<ir::RoutineAttrs>().routine;
    piece.attributes = ir::RoutineAttrs{whole.with_batch(whole.batch() / members * piece_members)};
  }
  if (stride == 0 || (node.op != Op::View && node.op != Op::Gather && node.op != Op::Scatter))
    return piece;
  Access access = Access::of(node);
  access.narrow(*walked_members(node, access, stride, members), *this);
  if (node.op == Op::View) {
    piece.attributes = ir::ViewAttrs{access.offset, access.strides};
  } else if (node.op == Op::Gather) {
    piece.attributes = ir::GatherAttrs{access.strides, access.ranges};
  } else {
    ir::ScatterAttrs scatter = node.attrs<ir::ScatterAttrs>();
    scatter.strides = access.strides;
    scatter.ranges = access.ranges;
    piece.attributes = std::move(scatter);
  }
  return piece;
}

}  // namespace nybble::opt
