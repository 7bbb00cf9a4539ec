#include "ir/canonical.h"

#include <algorithm>

#include "base/walk.h"
#include "ir/match.h"
#include "ir/scatter.h"

namespace nybble::ir {
namespace {

bool is_empty(Value value) { return value.count() == 0; }

Values zeros(Builder& builder, const std::vector<Shape>& shapes) {
  Values values;
  for (const Shape& shape : shapes) values.push_back(builder.splat(shape, 0));
  return values;
}

// For a node with an empty operand and a result that is not.
std::optional<Values> without_empty_operands(Builder& builder, Node& draft) {
  const size_t count = draft.shapes.size();
  switch (draft.op) {
    case Op::Pad:
      return Values{builder.broadcast(draft.operands[1], draft.shape().dims)};
    case Op::Reduce: {
      Values initial(draft.operands.begin() + count, draft.operands.end());
      for (Value& value : initial) value = builder.broadcast(value, draft.shape().dims);
      return initial;
    }
    case Op::Scatter: {
      const ScatterOperands operands(draft);
      return Values(operands.targets.begin(), operands.targets.end());
    }
    case Op::SumProducts:
    case Op::Dot:
    case Op::Convolution:
      return zeros(builder, draft.shapes);
    case Op::Concatenate:
      std::erase_if(draft.operands, is_empty);
      return std::nullopt;
    default:
      return std::nullopt;
  }
}

std::optional<Values> canonical_view(Builder& builder, Node& draft) {
  const Dims& dims = draft.shape().dims;
  ViewAttrs view = draft.attrs<ViewAttrs>();
  Value source = strip_reshapes(draft.operands[0]);
  if (source.count() == draft.shape().count() && is_dense(dims, view.strides)) {
    return Values{builder.reshape(source, dims)};
  }

  bool changed = false;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) changed |= std::exchange(view.strides[axis], 0) != 0;
  }
  if (source.op() == Op::View) {
    if (const auto both =
            compose_views(view, dims, source.node->attrs<ViewAttrs>(), source.dims())) {
      return Values{builder.view(source.node->operands[0], dims, both->strides, both->offset)};
    }
  }
  draft.operands[0] = source;
  if (changed) draft.attributes = std::move(view);
  return std::nullopt;
}

std::optional<Values> canonical_reshape(Builder& builder, Node& draft) {
  const Value source = strip_reshapes(draft.operands[0]);
  if (source.shape() == draft.shape()) return Values{source};
  if (source.op() == Op::View && source.node->operands[0].count() == 1) {
    const Dims& dims = draft.shape().dims;
    return Values{builder.view(source.node->operands[0], dims, Dims(dims.size()))};
  }
  draft.operands[0] = source;
  return std::nullopt;
}

std::optional<Values> canonical_reinterpret(Builder& builder, Node& draft) {
  Value source = draft.operands[0];
  while (source.node->kind() == OpKind::Alias) source = source.node->operands[0];
  if (source.type() == draft.shape().type) {
    return Values{builder.reshape(source, draft.shape().dims)};
  }
  draft.operands[0] = source;
  return std::nullopt;
}

}  // namespace

std::optional<ViewAttrs> compose_views(const ViewAttrs& outer, const Dims& dims,
                                       const ViewAttrs& inner, const Dims& inner_dims) {
  const auto [sizes, strides] = merge_axes(inner_dims, inner.strides);
  const Dims units = row_major_strides(sizes);
  ViewAttrs composed{inner.offset, Dims(dims.size())};
  Dims least(sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    least[i] = outer.offset / units[i] % sizes[i];
    composed.offset += least[i] * strides[i];
  }
  Dims most = least;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const int64_t stride = outer.strides[axis];
    if (stride == 0) continue;
    size_t i = 0;
    while (units[i] > std::abs(stride)) ++i;
    const int64_t step = stride / units[i];
    (step < 0 ? least : most)[i] += step * (dims[axis] - 1);
    if (stride % units[i] != 0 || least[i] < 0 || most[i] >= sizes[i]) return std::nullopt;
    composed.strides[axis] = step * strides[i];
  }
  return composed;
}

std::optional<Values> canonicalize(Builder& builder, Node& draft) {
  if (draft.op == Op::Constant || draft.has_effects) return std::nullopt;
  if (std::ranges::all_of(draft.shapes, [](const Shape& shape) { return shape.count() == 0; })) {
    return zeros(builder, draft.shapes);
  }
  if (std::ranges::any_of(draft.operands, is_empty)) {
    if (std::optional<Values> results = without_empty_operands(builder, draft)) return results;
  }
  switch (draft.op) {
    case Op::View:
      return canonical_view(builder, draft);
    case Op::Reshape:
      return canonical_reshape(builder, draft);
    case Op::Reinterpret:
      return canonical_reinterpret(builder, draft);
    case Op::Convert:
    case Op::Bitcast:
    case Op::Pad:
    case Op::Concatenate:
      if (draft.operands[0].shape() == draft.shape()) return Values{draft.operands[0]};
      return std::nullopt;
    default:
      return std::nullopt;
  }
}

}  // namespace nybble::ir
