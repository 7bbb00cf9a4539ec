#include "kernel/lowering/elementwise.h"

#include <algorithm>
#include <array>

#include "ir/core_attrs.h"
#include "kernel/lowering/conversion.h"
#include "kernel/lowering/float_bits.h"
#include "kernel/lowering/float_ops.h"
#include "kernel/lowering/integer_ops.h"
#include "kernel/lowering/narrow_float.h"
#include "kernel/math/functions.h"

namespace nybble::kernel {
namespace {

using ir::Op;

// The operands of one op. Floats are widened to F32 or F64.
struct Args {
  Reg a, b, c;
  ElementType type;
};

// What it takes to bring a result back to its element type.
enum Fit : uint8_t {
  Exact,  // Nothing: it is a value of the type.
  Plain,  // Wrapping or rounding. A NaN is an operand's or the CPU's default one.
  Any,    // As Plain, but a NaN may have any bits.
};

struct Lowering {
  Op op;
  Fit fit;
  Reg (*build)(Args);
};

template <Prim prim>
Reg primitive(Args x) {
  return x.a.builder->emit(prim, x.a.type(), x.a, x.b, x.c);
}

template <Prim prim>
Reg compare(Args x) {
  return comparison(prim, x.a, x.b);
}

template <auto function>
Reg apply(Args x) {
  using Function = decltype(function);
  if constexpr (std::is_invocable_v<Function, Reg>) {
    return function(x.a);
  } else if constexpr (std::is_invocable_v<Function, Reg, Reg>) {
    return function(x.a, x.b);
  } else if constexpr (std::is_invocable_v<Function, Reg, ElementType>) {
    return function(x.a, x.type);
  } else {
    return function(x.a, x.b, x.type);
  }
}

Reg multiply_add(Args x) {
  if (!is_narrow_float(x.type)) return primitive<Prim::Fma>(x);
  return narrow_multiply_add(x.a, x.b, x.c, info(x.type).format);
}

constexpr auto kBoolLowerings = std::to_array<Lowering>({
    {Op::Not, Exact, [](Args x) { return ~x.a; }},
    {Op::Add, Exact, primitive<Prim::Or>},
    {Op::Multiply, Exact, primitive<Prim::And>},
    {Op::Maximum, Exact, primitive<Prim::Or>},
    {Op::Minimum, Exact, primitive<Prim::And>},
    {Op::And, Exact, primitive<Prim::And>},
    {Op::Or, Exact, primitive<Prim::Or>},
    {Op::Xor, Exact, primitive<Prim::Xor>},
    {Op::Equal, Exact, [](Args x) { return ~(x.a ^ x.b); }},
    {Op::NotEqual, Exact, primitive<Prim::Xor>},
    {Op::Less, Exact, [](Args x) { return ~x.a & x.b; }},
    {Op::LessEqual, Exact, [](Args x) { return ~x.a | x.b; }},
});

constexpr auto kIntegerLowerings = std::to_array<Lowering>({
    {Op::Abs, Plain, [](Args x) { return is_signed(x.type) ? abs(x.a) : x.a; }},
    {Op::Negate, Plain, [](Args x) { return -x.a; }},
    {Op::Sign, Exact, apply<integers::sign>},
    {Op::Not, Plain, [](Args x) { return ~x.a; }},
    {Op::Popcount, Plain, [](Args x) { return unary(Prim::Popcount, zero_extend(x.a, x.type)); }},
    {Op::CountLeadingZeros, Plain, apply<integers::count_leading_zeros>},
    {Op::Add, Plain, primitive<Prim::Add>},
    {Op::Subtract, Plain, primitive<Prim::Sub>},
    {Op::Multiply, Plain, primitive<Prim::Mul>},
    {Op::Divide, Plain, apply<integers::divide>},
    {Op::Remainder, Exact, apply<integers::remainder>},
    {Op::Power, Plain, apply<integers::power>},
    {Op::Maximum, Exact, apply<integers::maximum>},
    {Op::Minimum, Exact, apply<integers::minimum>},
    {Op::And, Exact, primitive<Prim::And>},
    {Op::Or, Exact, primitive<Prim::Or>},
    {Op::Xor, Exact, primitive<Prim::Xor>},
    {Op::ShiftLeft, Plain, apply<integers::shift_left>},
    {Op::ShiftRightArithmetic, Plain, apply<integers::shift_right_arithmetic>},
    {Op::ShiftRightLogical, Plain, apply<integers::shift_right_logical>},
    {Op::Equal, Exact, compare<Prim::Equal>},
    {Op::NotEqual, Exact, compare<Prim::NotEqual>},
    {Op::Less, Exact, apply<integers::less>},
    {Op::LessEqual, Exact, [](Args x) { return ~integers::less(x.b, x.a, x.type); }},
});

constexpr auto kFloatLowerings = std::to_array<Lowering>({
    {Op::Abs, Exact, [](Args x) { return abs(x.a); }},
    {Op::Negate, Exact, [](Args x) { return -x.a; }},
    {Op::Sign, Exact, apply<floats::sign>},
    {Op::Floor, Exact, primitive<Prim::Floor>},
    {Op::Ceil, Exact, primitive<Prim::Ceil>},
    {Op::RoundEven, Exact, primitive<Prim::RoundEven>},
    {Op::RoundAway, Exact, apply<floats::round_away>},
    {Op::IsFinite, Exact, [](Args x) { return abs(x.a) < kInfinity; }},
    {Op::Sqrt, Plain, primitive<Prim::Sqrt>},
    {Op::Rsqrt, Plain, [](Args x) { return 1 / unary(Prim::Sqrt, x.a); }},
    {Op::Cbrt, Any, apply<math::cbrt>},
    {Op::Exp, Any, apply<math::exp>},
    {Op::Exp2, Any, apply<math::exp2>},
    {Op::Expm1, Any, apply<math::expm1>},
    {Op::Log, Any, apply<math::log>},
    {Op::Log2, Any, apply<math::log2>},
    {Op::Log1p, Any, apply<math::log1p>},
    {Op::Logistic, Any, apply<math::logistic>},
    {Op::Tanh, Any, apply<math::tanh>},
    {Op::Sin, Any, apply<math::sin>},
    {Op::Cos, Any, apply<math::cos>},
    {Op::Tan, Any, apply<math::tan>},
    {Op::Erf, Any, apply<math::erf>},
    {Op::Erfc, Any, apply<math::erfc>},
    {Op::ExpWeight, Any, apply<math::exp_weight>},
    {Op::ErfInv, Any, apply<math::erf_inv>},
    {Op::Add, Plain, primitive<Prim::Add>},
    {Op::Subtract, Plain, primitive<Prim::Sub>},
    {Op::Multiply, Plain, primitive<Prim::Mul>},
    {Op::Divide, Plain, primitive<Prim::Div>},
    {Op::Remainder, Any, apply<floats::remainder>},
    {Op::Power, Any, apply<math::pow>},
    {Op::Atan2, Any, apply<math::atan2>},
    {Op::Maximum, Exact, apply<floats::maximum>},
    {Op::Minimum, Exact, apply<floats::minimum>},
    {Op::Equal, Exact, compare<Prim::Equal>},
    {Op::NotEqual, Exact, compare<Prim::NotEqual>},
    {Op::Less, Exact, compare<Prim::Less>},
    {Op::LessEqual, Exact, compare<Prim::LessEqual>},
    {Op::MultiplyAdd, Any, multiply_add},
    {Op::Real, Exact, [](Args x) { return x.a; }},
    {Op::Imag, Exact, [](Args x) { return constant_like(x.a, 0); }},
});

const Lowering& find_lowering(Op op, ElementType type) {
  std::span<const Lowering> table = kBoolLowerings;
  if (is_integer(type)) table = kIntegerLowerings;
  if (is_float(type)) table = kFloatLowerings;
  const auto row = std::ranges::find(table, op, &Lowering::op);
  if (row == table.end() || is_complex(type)) {
    internal_error("kernels have no {} of {}", ir::info(op).name, type);
  }
  return *row;
}

Reg fit_result(Reg result, Fit fit, ElementType type) {
  if (result.type() == Type::Mask) return result;
  if (is_integer(type)) return fit == Exact ? result : wrap_integer(result, type);
  if (type != ElementType::BF16 || fit == Any) return round_float(result, type);
  // The low bits of such a NaN are zero, so rounding needs no test for it.
  return fit == Exact ? result : as_float(round_bits(as_integer(result), 16));
}

Reg lower_bitcast(Reg x, ElementType from, ElementType to) {
  Reg bits = to_storage(x, from);
  if (bits.type() != storage_type(to)) return bitcast(bits, storage_type(to));
  if (is_signed(from) || bit_width(to) < bit_width(from)) bits = zero_extend(bits, to);
  return from_storage(bits, to);
}

}  // namespace

Reg lower_elementwise(const ir::Node& node, std::span<const Reg> operands) {
  const ElementType type = node.operands.back().type();
  const auto operand = [&](size_t i) {
    if (i >= operands.size()) return Reg{};
    return is_float(type) ? widen_float(operands[i], type) : operands[i];
  };
  switch (node.op) {
    case Op::Select:
      return select(operands[0], operands[1], operands[2]);
    case Op::Convert:
      return convert_element(operands[0], type, node.shape().type);
    case Op::Bitcast:
      return lower_bitcast(operands[0], type, node.shape().type);
    case Op::ReducePrecision: {
      const auto& target = node.attrs<ir::ReducePrecisionAttrs>();
      return round_float(floats::reduce_precision(operand(0), info(type).format, target), type);
    }
    default: {
      const Lowering& lowering = find_lowering(node.op, type);
      const Reg result = lowering.build({operand(0), operand(1), operand(2), type});
      return fit_result(result, lowering.fit, type);
    }
  }
}

}  // namespace nybble::kernel
