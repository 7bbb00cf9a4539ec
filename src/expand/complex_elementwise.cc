#include "expand/complex_elementwise.h"

#include <algorithm>
#include <array>

namespace nybble::expand {
namespace {

using ir::Op;
using math::Complex;
using math::Expr;

// Complex numbers are ordered by their real parts, and then by their imaginary parts.
Expr precedes(Op comparison, Complex a, Complex b) {
  return select(a.re == b.re, math::apply(comparison, {a.im, b.im}), a.re < b.re);
}

struct Args {
  Complex a, b;
};

template <Complex (*function)(Complex)>
Complex unary(Args x) {
  return function(x.a);
}

struct Lowering {
  Op op;
  Complex (*build)(Args);
  // The formula chains too many roundings for F32 parts.
  bool in_f64 = false;
};

constexpr auto kLowerings = std::to_array<Lowering>({
    {Op::Real, [](Args x) { return Complex{x.a.re}; }},
    {Op::Imag, [](Args x) { return Complex{x.a.im}; }},
    {Op::Complex, [](Args x) { return Complex{x.a.re, x.b.re}; }},
    {Op::Abs, [](Args x) { return Complex{abs(x.a)}; }},
    {Op::Negate, [](Args x) { return -x.a; }},
    {Op::Sign, unary<math::sign>},
    {Op::Sqrt, unary<math::sqrt>},
    {Op::Rsqrt, unary<math::rsqrt>, true},
    {Op::Cbrt, unary<math::cbrt>, true},
    {Op::Exp, unary<math::exp>},
    {Op::Exp2, unary<math::exp2>, true},
    {Op::Expm1, unary<math::expm1>, true},
    {Op::Log, unary<math::log>, true},
    {Op::Log2, unary<math::log2>, true},
    {Op::Log1p, unary<math::log1p>, true},
    {Op::Logistic, unary<math::logistic>, true},
    {Op::Tanh, unary<math::tanh>, true},
    {Op::Sin, unary<math::sin>, true},
    {Op::Cos, unary<math::cos>, true},
    {Op::Tan, unary<math::tan>, true},
    {Op::Add, [](Args x) { return x.a + x.b; }},
    {Op::Subtract, [](Args x) { return x.a - x.b; }},
    {Op::Multiply, [](Args x) { return x.a * x.b; }},
    {Op::Divide, [](Args x) { return x.a / x.b; }},
    {Op::Power, [](Args x) { return pow(x.a, x.b); }, true},
    {Op::Atan2, [](Args x) { return atan2(x.a, x.b); }, true},
    {Op::Maximum, [](Args x) { return select(precedes(Op::Less, x.a, x.b), x.b, x.a); }},
    {Op::Minimum, [](Args x) { return select(precedes(Op::Less, x.b, x.a), x.b, x.a); }},
    {Op::Equal, [](Args x) { return Complex{(x.a.re == x.b.re) & (x.a.im == x.b.im)}; }},
    {Op::NotEqual, [](Args x) { return Complex{(x.a.re != x.b.re) | (x.a.im != x.b.im)}; }},
    {Op::Less, [](Args x) { return Complex{precedes(Op::Less, x.a, x.b)}; }},
    {Op::LessEqual, [](Args x) { return Complex{precedes(Op::LessEqual, x.a, x.b)}; }},
});

// A real result ignores the imaginary part.
Complex lower_convert(Complex z, ElementType to) {
  const Expr re = convert(z.re, real_type(to));
  if (!is_complex(to)) return {re};
  return {re, z.im.value ? convert(z.im, re.type()) : re.number(0)};
}

}  // namespace

Complex lower_complex_elementwise(const ir::Node& node, std::span<const Complex> operands) {
  if (node.op == Op::Select) return select(operands[0].re, operands[1], operands[2]);
  if (node.op == Op::Convert) return lower_convert(operands[0], node.shape().type);

  const auto row = std::ranges::find(kLowerings, node.op, &Lowering::op);
  if (row == kLowerings.end()) internal_error("there is no complex {}", ir::info(node.op).name);
  if (!row->in_f64) return row->build({operands.front(), operands.back()});
  const Args wide{convert(operands.front(), ElementType::F64),
                  convert(operands.back(), ElementType::F64)};
  return convert(row->build(wide), real_type(node.shape().type));
}

}  // namespace nybble::expand
