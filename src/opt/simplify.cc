#include "opt/simplify.h"

#include <algorithm>

#include "ir/match.h"
#include "ir/rewrite.h"
#include "kernel/lowering/elementwise.h"
#include "kernel/nest/elements.h"
#include "kernel/nest/index_maps.h"
#include "opt/simplify_joins.h"
#include "opt/simplify_loops.h"
#include "opt/simplify_updates.h"
#include "opt/tidy_loop.h"

namespace nybble::opt {
namespace {

using ir::Builder;
using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;

// Looking through a longer list for every slice of it would take quadratic time.
constexpr size_t kMaxSearchedParts = 64;

// The kernel builder folds every primitive, so lowering an op on constants computes it.
Value fold_splats(Builder& builder, const Node& node) {
  if (!std::ranges::all_of(node.operands, [](Value x) { return ir::splat_bits(x).has_value(); }))
    return {};
  kernel::Builder code;
  std::vector<kernel::Reg> operands;
  for (const Value x : node.operands)
    operands.push_back(kernel::immediate(code, x.type(), *ir::splat_bits(x)));
  const auto bits = kernel::to_storage(kernel::lower_elementwise(node, operands), node.shape().type)
                        .constant_bits();
  return bits ? builder.splat_bits(node.shape(), *bits) : Value();
}

Value drop_identity(const Node& node) {
  const Values& operands = node.operands;
  const ElementType type = node.shape().type;
  switch (node.op) {
    case Op::Select:
      if (const auto condition = ir::splat_bits(operands[0]))
        return operands[*condition != 0 ? 1 : 2];
      return operands[1] == operands[2] ? operands[1] : Value();
    case Op::Add:
    case Op::Multiply:
    case Op::And:
    case Op::Or:
    case Op::Xor:
    case Op::Maximum:
    case Op::Minimum:
      if (type == ElementType::F8E8M0FNU) return {};
      if (ir::splat_bits(operands[0]) == ir::identity_bits(node.op, type)) return operands[1];
      return ir::splat_bits(operands[1]) == ir::identity_bits(node.op, type) ? operands[0]
                                                                             : Value();
    case Op::Divide:
      return ir::splat_number(operands[1]) == 1 ? operands[0] : Value();
    case Op::Subtract:
      return ir::splat_bits(operands[1]) == 0 && type != ElementType::F8E8M0FNU ? operands[0]
                                                                                : Value();
    default:
      return {};
  }
}

// op(broadcast(a), broadcast(b)) is broadcast(op(a, b)).
Value compute_before_broadcast(Builder& builder, const Node& node) {
  const Node* model = nullptr;
  const auto is_scalar = [](const Node& view) { return view.operands[0].count() == 1; };
  for (const Value operand : node.operands) {
    const Node& view = *operand.node;
    if (view.op != Op::View || view.operands[0].count() >= operand.count()) return {};
    if (model == nullptr || is_scalar(*model)) {
      model = &view;
    } else if (!is_scalar(view) && (view.attributes != model->attributes ||
                                    view.operands[0].count() != model->operands[0].count())) {
      return {};
    }
  }
  Node small = node;
  const Dims& dims = small.shapes[0].dims = model->operands[0].dims();
  for (Value& operand : small.operands) {
    const Value source = operand.node->operands[0];
    operand = source.count() == 1 ? builder.view(source, dims, Dims(dims.size()))
                                  : builder.reshape(source, dims);
  }
  return builder.add({Op::View, builder.add(std::move(small)), node.shapes, model->attributes})[0];
}

// A slice that lies within one part of a Concatenate or Pad is a slice of that part.
Value view_of_part(Builder& builder, const Node& node) {
  const Node& whole = *node.operands[0].node;
  if ((whole.op != Op::Concatenate && whole.op != Op::Pad) ||
      whole.operands.size() > kMaxSearchedParts || node.shape().rank() >= kernel::kLaneAxis) {
    return {};
  }
  const auto& view = node.attrs<ir::ViewAttrs>();
  const Dims& dims = node.shape().dims;
  kernel::IndexSpace space;
  kernel::Index position{view.offset};
  for (int axis = 0; axis < dims.size(); ++axis)
    position = position + space.counter(axis, dims[axis]) * view.strides[axis];
  const std::vector<kernel::Piece> pieces = kernel::pieces_of(space, whole, position);
  if (pieces.size() != 1 || !pieces[0].conditions.empty()) return {};
  Dims strides;
  for (int axis = 0; axis < dims.size(); ++axis) {
    const std::optional<int64_t> stride = space.stride(pieces[0].index, axis);
    if (!stride) return {};
    strides.push_back(*stride);
  }
  return builder.view(pieces[0].operand, dims, strides, pieces[0].index.constant);
}

Value constant_element(Builder& builder, const Node& view) {
  const Tensor* constant = ir::constant_of(view.operands[0]);
  const Dims& strides = view.attrs<ir::ViewAttrs>().strides;
  if (constant == nullptr || strides != Dims(strides.size())) return {};
  return builder.splat_bits(view.shape(), constant->bits(view.attrs<ir::ViewAttrs>().offset));
}

// The gradient of a broadcast along axes of one element.
Value reduce_single_elements(Builder& builder, const Node& node) {
  const Shape& shape = node.shape();
  const std::optional<Op> monoid = ir::monoid_of(*node.regions[0]);
  if (!monoid || node.operands[0].count() != shape.count()) return {};
  return builder.binary(*monoid, builder.broadcast(node.operands[1], shape.dims),
                        builder.reshape(node.operands[0], shape.dims));
}

Value gather_at_constants(Builder& builder, const Node& node) {
  const auto& gather = node.attrs<ir::GatherAttrs>();
  int64_t offset = 0;
  for (size_t i = 0; i < gather.ranges.size(); ++i) {
    const std::optional<double> index = ir::splat_number(node.operands[1 + i]);
    if (!index) return {};
    const auto [limit, stride] = gather.ranges[i];
    offset += static_cast<int64_t>(std::clamp(*index, 0.0, static_cast<double>(limit))) * stride;
  }
  return builder.view(node.operands[0], node.shape().dims, gather.strides, offset);
}

Value simpler_value(Builder& builder, const Node& node, bool folds) {
  if (node.kind() == ir::OpKind::Elementwise) {
    if (const Value folded = folds ? fold_splats(builder, node) : Value()) return folded;
    if (const Value same = folds ? drop_identity(node) : Value()) return same;
    if (const Value sum = node.op == Op::Add ? add_in_place(builder, node) : Value()) return sum;
    if (const Value chosen = node.op == Op::Select ? select_in_place(builder, node) : Value())
      return chosen;
    if (node.op == Op::Add || node.op == Op::Or) {
      if (const Value both = interleave_spread_parts(builder, node)) return both;
    }
    return compute_before_broadcast(builder, node);
  }
  if (node.op == Op::Reduce) {
    const Value single = reduce_single_elements(builder, node);
    return single ? single : reduce_each_part(builder, node);
  }
  if (node.op == Op::View) {
    if (const Value folded = folds ? constant_element(builder, node) : Value()) return folded;
    return view_of_part(builder, node);
  }
  if (node.op == Op::Scatter) return update_by_selection(builder, node);
  return node.op == Op::Gather && folds ? gather_at_constants(builder, node) : Value();
}

std::optional<Values> simpler(Builder& builder, const Node& node, bool folds) {
  const auto again = [folds](Builder& inner, const Node& draft) {
    return simpler(inner, draft, folds);
  };
  if (node.op == Op::While)
    return folds ? simplify_loop(builder, node, again) : tidy_loop(builder, node);
  if (node.op == Op::Case && folds) {
    if (const std::optional<uint64_t> index = ir::splat_bits(node.operands[0])) {
      const ir::Graph& branch = *node.regions[std::min<size_t>(*index, node.regions.size() - 1)];
      return ir::rewrite_into(builder, branch, {node.operands.begin() + 1, node.operands.end()},
                              again);
    }
  }
  if (const Value value = simpler_value(builder, node, folds)) return Values{value};
  return std::nullopt;
}

}  // namespace

ir::Region simplify(const ir::Region& graph, const Settings& settings) {
  return ir::rewrite(*graph, [&](Builder& builder, const Node& draft) {
    return simpler(builder, draft, settings.fold);
  });
}

}  // namespace nybble::opt
