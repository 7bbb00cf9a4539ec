#include "ir/match.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ir/canonical.h"
#include "ir/core_attrs.h"
#include "ir/scatter.h"

namespace nybble::ir {

const Tensor* constant_of(Value value) {
  return value.op() == Op::Constant ? &value.node->attrs<ConstantAttrs>().tensor : nullptr;
}

std::optional<uint64_t> splat_bits(Value value) {
  while (value.op() == Op::View || value.op() == Op::Reshape) value = value.node->operands[0];
  const Tensor* tensor = constant_of(value);
  if (tensor == nullptr || value.count() != 1 || is_complex(value.type())) return std::nullopt;
  return tensor->bits(0);
}

std::optional<double> splat_number(Value value) {
  const std::optional<uint64_t> bits = splat_bits(value);
  if (!bits) return std::nullopt;
  return decode_number(*bits, value.type());
}

int64_t nest_points(const Node& node) {
  return (node.op == Op::Scatter ? ScatterOperands(node).updates[0] : node.operands[0]).count();
}

Value strip_reshapes(Value value) {
  while (value.op() == Op::Reshape) value = value.node->operands[0];
  return value;
}

bool is_uniform_along(Value value, int64_t axis) {
  const Value source = strip_reshapes(value);
  if (source.op() != Op::View) return false;
  const auto& view = source.node->attrs<ViewAttrs>();
  if (source == value) return view.strides[axis] == 0;
  const auto reshaped =
      compose_views({0, row_major_strides(value.dims())}, value.dims(), view, source.dims());
  return reshaped && reshaped->strides[axis] == 0;
}

bool is_dense(const Dims& dims, const Dims& strides) {
  const Dims dense = row_major_strides(dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != 1 && strides[axis] != dense[axis]) return false;
  }
  return true;
}

bool is_scalar_function(const Graph& graph) {
  return std::ranges::all_of(graph.nodes, [](const auto& node) {
    return (node->kind() == OpKind::Elementwise || node->kind() == OpKind::Source) &&
           node->shape().rank() == 0;
  });
}

std::optional<Op> monoid_of(const Graph& region) {
  if (region.parameters.size() != 2 || region.results.size() != 1) return std::nullopt;
  return monoid_of(region, 0);
}

std::optional<Op> monoid_of(const Graph& region, size_t result) {
  const Node& node = *region.results[result].node;
  const Value own[] = {region.parameters[result],
                       region.parameters[region.results.size() + result]};
  constexpr Op kMonoids[] = {Op::Add, Op::Multiply, Op::Maximum, Op::Minimum,
                             Op::And, Op::Or,       Op::Xor};
  if (std::ranges::count(kMonoids, node.op) == 0 ||
      !std::ranges::is_permutation(node.operands, own)) {
    return std::nullopt;
  }
  return node.op;
}

uint64_t identity_bits(Op monoid, ElementType type) {
  switch (monoid) {
    case Op::Add:
      // -0 + x is x, even for x = -0.
      return encode_number(-0.0, type);
    case Op::Multiply:
      return encode_number(1, type);
    case Op::Maximum:
      return lowest_bits(type);
    case Op::Minimum:
      return highest_bits(type);
    case Op::And:
      return type == ElementType::Bool ? 1 : low_mask(bit_width(type));
    default:
      return 0;
  }
}

}  // namespace nybble::ir
