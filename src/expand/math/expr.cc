#include "expand/math/expr.h"

#include <algorithm>

namespace nybble::expand::math {
namespace {

ir::Value value_like(Expr model, const Operand& operand) {
  return operand.expr.value ? operand.expr.value : model.number(operand.number).value;
}

}  // namespace

Expr Expr::number(double x) const { return {builder, builder->splat(value.shape(), x)}; }

Expr Expr::number_with_bits(uint64_t bits) const {
  return {builder, builder->splat_bits(value.shape(), bits)};
}

Expr apply(ir::Op op, std::initializer_list<Operand> operands) {
  const auto is_expr = [](const Operand& operand) { return operand.expr.builder != nullptr; };
  const Expr model = std::ranges::find_if(operands, is_expr)->expr;
  ir::Values values;
  values.reserve(operands.size());
  for (const Operand& operand : operands) values.push_back(value_like(model, operand));
  return {model.builder, model.builder->elementwise(op, values)};
}

Expr select(Expr condition, Operand a, Operand b) {
  const Expr model = a.expr.value ? a.expr : b.expr;
  return apply(ir::Op::Select, {condition, Expr{model.builder, value_like(model, a)},
                                Expr{model.builder, value_like(model, b)}});
}

Expr select_number(Expr condition, double a, double b, Expr model) {
  return select(condition, model.number(a), b);
}

Expr convert(Expr x, ElementType type) { return {x.builder, x.builder->convert(x.value, type)}; }
Expr bitcast(Expr x, ElementType type) { return {x.builder, x.builder->bitcast(x.value, type)}; }

Expr copysign(Expr magnitude, Expr sign) {
  const ElementType integer = integer_type(bit_width(sign.type()), true);
  const Expr bits = bitcast(sign, integer);
  const Expr sign_bit = bits & bits.number_with_bits(lowest_bits(integer));
  return bitcast(bitcast(abs(magnitude), integer) | sign_bit, sign.type());
}

Expr evaluate(const Polynomial& polynomial, Expr x) {
  const auto coefficients = polynomial.coefficients(x.type() == ElementType::F64);
  Expr sum = x.number(coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = fma(sum, x, coefficients[i]);
  return sum;
}

}  // namespace nybble::expand::math
