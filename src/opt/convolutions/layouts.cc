#include "opt/convolutions/layouts.h"

#include <algorithm>

#include "ir/canonical.h"
#include "ir/match.h"

namespace nybble::opt {
namespace {

using ir::Op;
using ir::Value;

// Nothing if it is not a view, or repeats elements along an axis.
std::optional<Dims> strides_of(Value array) {
  const Value view = ir::strip_reshapes(array);
  if (view.op() != Op::View) return std::nullopt;
  Dims dense = row_major_strides(array.dims());
  for (int axis = 0; axis < array.rank(); ++axis) dense[axis] *= array.dims()[axis] > 1 ? 1 : 0;
  const auto whole =
      ir::compose_views({0, dense}, array.dims(), view.node->attrs<ir::ViewAttrs>(), view.dims());
  for (int axis = 0; whole && axis < array.rank(); ++axis) {
    if (whole->strides[axis] == 0 && array.dims()[axis] > 1) return std::nullopt;
  }
  return whole ? std::optional(whole->strides) : std::nullopt;
}

// Sorts the axes that may move, among the places that they have.
Dims order_of(Value array, const Dims& fixed) {
  Dims order = sequence(array.rank());
  const std::optional<Dims> strides = strides_of(array);
  if (!strides) return order;
  Dims places = other_axes(array.rank(), fixed);
  std::erase_if(places, [&](int64_t axis) { return array.dims()[axis] == 1; });
  Dims axes = places;
  std::ranges::sort(axes, {},
                    [&](int64_t axis) { return std::pair(-std::abs((*strides)[axis]), axis); });
  for (size_t i = 0; i < places.size(); ++i) order[places[i]] = axes[i];
  return order;
}

}  // namespace

Dims stored_order(Value array) { return order_of(array, {}); }

Dims inverse_of(const Dims& order) {
  Dims positions(order.size());
  for (size_t i = 0; i < order.size(); ++i) positions[order[i]] = i;
  return positions;
}

bool Layouts::is_adopted(Value array) const {
  const Value view = ir::strip_reshapes(array);
  return view.op() == Op::View && stored_.contains(ir::strip_reshapes(view.node->operands[0]).node);
}

Value Layouts::adopt(ir::Builder& builder, Value stored, const Dims& order) {
  const Value result = builder.transpose(stored, inverse_of(order));
  const Value view = ir::strip_reshapes(result);
  if (view.op() == Op::View) stored_.insert(ir::strip_reshapes(view.node->operands[0]).node);
  return result;
}

std::optional<ir::Values> Layouts::follow(ir::Builder& builder, const ir::Node& draft) {
  const auto* reduce = draft.op == Op::Reduce ? &draft.attrs<ir::ReduceAttrs>() : nullptr;
  if (draft.kind() != ir::OpKind::Elementwise && draft.op != Op::Pad &&
      draft.op != Op::Concatenate && reduce == nullptr) {
    return std::nullopt;
  }
  Dims order;
  for (const Value operand : draft.operands) {
    if (std::ranges::is_sorted(order) && is_adopted(operand) && !is_packed(operand.type()))
      order = order_of(operand, reduce != nullptr ? reduce->axes : Dims());
  }
  if (std::ranges::is_sorted(order) || is_packed(draft.shape().type)) return std::nullopt;

  ir::Node turned = draft;
  for (Value& operand : turned.operands) {
    if (operand.rank() > 0) operand = builder.transpose(operand, order);
  }
  if (draft.op == Op::Pad) {
    const auto& [low, high, interior] = draft.attrs<ir::PadAttrs>();
    turned.attributes = ir::PadAttrs{pick(low, order), pick(high, order), pick(interior, order)};
  } else if (draft.op == Op::Concatenate) {
    turned.attributes = ir::AxisAttrs{inverse_of(order)[draft.attrs<ir::AxisAttrs>().axis]};
  } else if (reduce != nullptr) {
    const Dims kept = other_axes(static_cast<int>(order.size()), reduce->axes);
    order = pick(order, kept);
    for (int64_t& axis : order) axis = std::ranges::find(kept, axis) - kept.begin();
  }
  for (Shape& shape : turned.shapes) shape.dims = pick(shape.dims, order);
  ir::Values results = builder.add(std::move(turned));
  for (Value& result : results) result = adopt(builder, result, order);
  return results;
}

}  // namespace nybble::opt
