#include "opt/lower_dots.h"

#include "ir/rewrite.h"
#include "opt/dots/bit_fields.h"
#include "opt/dots/explain.h"
#include "opt/dots/group_scales.h"
#include "opt/dots/loop_matrices.h"
#include "opt/dots/loop_weights.h"
#include "opt/dots/product.h"
#include "opt/dots/ragged.h"
#include "opt/dots/small_products.h"

namespace nybble::opt {
namespace {

using dots::Role;
using ir::Value;

ElementType arithmetic_type(const ir::Node& dot) {
  const ElementType result = dot.shape().type;
  if (!is_float(result)) return bit_width(result) == 64 ? ElementType::I64 : ElementType::I32;
  const bool is_double = result == ElementType::F64 || dot.operands[0].type() == ElementType::F64 ||
                         dot.operands[1].type() == ElementType::F64;
  return is_double ? ElementType::F64 : ElementType::F32;
}

// Operands count as converted to the result's type. Within a kind, the product does that itself.
Value in_result_kind(ir::Builder& builder, Value operand, ElementType result) {
  const bool differs =
      result == ElementType::Bool || (is_integer(result) && is_float(operand.type()));
  return differs ? builder.convert(operand, result) : operand;
}

Value sum_of_products(ir::Builder& builder, const dots::Space& space, ElementType type) {
  const Dims result_axes = space.result_axes();
  const Dims axes = concat(result_axes, space.axes({Role::Depth}));
  const auto spread = [&](dots::Access access) {
    access.array = builder.convert(access.array, type);
    return space.load(builder, access, axes);
  };
  const Value lhs = spread(space.lhs());
  const Value rhs = spread(space.rhs());
  if (axes.size() == result_axes.size()) return builder.binary(ir::Op::Multiply, lhs, rhs);
  return builder.sum_products(lhs, rhs, other_axes(axes.size(), sequence(result_axes.size())));
}

library::Arithmetic arithmetic_of(const ir::Node& dot, const Settings& settings) {
  return dot.attrs<ir::DotAttrs>().highest ? library::Arithmetic::Plain
         : settings.eight_bit_activations  ? library::Arithmetic::EightBit
                                           : library::Arithmetic::Grouped;
}

dots::Product plain_product(ir::Builder& builder, dots::Space& space, const ir::Node& dot,
                            ElementType type, const Settings& settings) {
  const auto operand = [&](const dots::Access& access, const dots::Access& other) {
    if (!settings.optimize) return dots::Operand{access};
    if (type != ElementType::F32) return dots::Operand{space.trace(access)};
    return dots::recognise_operand(builder, space, access, other);
  };
  dots::Operand lhs = operand(space.lhs(), space.rhs());
  dots::Operand rhs = operand(space.rhs(), space.lhs());
  return dots::build_product(builder, space, std::move(lhs), std::move(rhs), type,
                             arithmetic_of(dot, settings), settings.machine());
}

Value call_product(ir::Builder& builder, dots::Space& space, const ir::Node& dot, ElementType type,
                   const Settings& settings) {
  const std::optional<dots::Product> ragged =
      settings.optimize
          ? dots::build_ragged_product(builder, space, type, arithmetic_of(dot, settings),
                                       settings.machine())
          : std::nullopt;
  const dots::Product product =
      ragged ? *ragged : plain_product(builder, space, dot, type, settings);
  if (settings.explain) dots::explain_product(dot, product);
  return product.result;
}

Value lower_dot(ir::Builder& builder, const ir::Node& dot, const Settings& settings) {
  const Shape& shape = dot.shape();
  const ElementType type = arithmetic_type(dot);
  const Value lhs = in_result_kind(builder, dot.operands[0], shape.type);
  const Value rhs = in_result_kind(builder, dot.operands[1], shape.type);
  dots::Space space(dot, lhs, rhs);
  const bool fuses = dots::suits_fusion(space);
  if (fuses && settings.explain) dots::explain_fused(dot);
  const Value sums = fuses ? sum_of_products(builder, space, type)
                           : call_product(builder, space, dot, type, settings);
  return builder.convert(builder.reshape(sums, shape.dims), shape.type);
}

bool may_unpack(const ir::Node& node) {
  return node.op == ir::Op::ShiftRightLogical || node.op == ir::Op::ShiftRightArithmetic ||
         (node.op == ir::Op::Reinterpret && is_packed(node.shape().type));
}

bool reads_low_bits(const ir::Node& node) {
  return node.op == ir::Op::Convert && dots::is_low_bit(node.operands[0].type());
}

bool is_batched_dot(const ir::Node& node) {
  return node.op == ir::Op::Dot && !node.attrs<ir::DotAttrs>().lhs_batch.empty();
}

}  // namespace

ir::Region expose_packed_weights(const ir::Region& graph, const Settings& /*settings*/) {
  if (!ir::contains(*graph, ir::Op::Dot)) return graph;
  ir::Region prepared = graph;
  if (ir::contains(*graph, may_unpack)) {
    prepared = dots::unpack_by_bitcast(*graph);
  }
  if (ir::contains(*prepared, ir::Op::While) && ir::contains(*prepared, reads_low_bits)) {
    prepared = ir::rewrite(*prepared, dots::dequantise_in_loop);
  }
  return prepared;
}

ir::Region lower_dots(const ir::Region& graph, const Settings& settings) {
  if (!ir::contains(*graph, ir::Op::Dot)) return graph;
  ir::Region prepared = graph;
  if (settings.optimize && ir::contains(*prepared, ir::Op::While))
    prepared = ir::rewrite(*prepared, dots::transpose_before_loop);
  if (settings.optimize && ir::contains(*graph, is_batched_dot)) {
    prepared = ir::rewrite(*prepared, dots::fold_group_scales);
  }
  return ir::rewrite(*prepared,
                     [&](ir::Builder& builder, const ir::Node& draft) -> std::optional<ir::Values> {
                       if (draft.op != ir::Op::Dot) return std::nullopt;
                       return ir::Values{lower_dot(builder, draft, settings)};
                     });
}

}  // namespace nybble::opt
