#include "kernel/lowering/integer_ops.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "kernel/lowering/conversion.h"
#include "kernel/lowering/float_bits.h"

namespace nybble::kernel::integers {
namespace {

// Whether the divisor is a constant that needs no guard, which LLVM turns into a product.
bool is_plain_divisor(Reg b, ElementType type) {
  const uint64_t all = low_mask(bit_width(type));
  const uint64_t bits = b.constant_bits().value_or(0) & all;
  return bits != 0 && (is_unsigned(type) || bits != all);
}

Reg divide_directly(Reg a, Reg b, ElementType type) {
  return arithmetic(is_signed(type) ? Prim::Div : Prim::DivUnsigned, a, b);
}

// CPUs have no vector integer division, but a float quotient of twice the width truncates right.
Reg divide_as_floats(Reg a, Reg b, ElementType type) {
  const Type wide = bit_width(type) <= 16 ? Type::F32 : Type::F64;
  const auto to = needs_unsigned(type) ? convert_unsigned : convert;
  return to(to(a, wide) / to(b, wide), Type::I32);
}

// Any value where b is 0.
Reg guarded_quotient(Reg a, Reg b, ElementType type) {
  const bool as_floats = bit_width(type) <= 32 && std::max(a.lanes(), b.lanes()) > 1;
  const auto quotient = as_floats ? divide_as_floats : divide_directly;
  if (is_unsigned(type)) return quotient(a, select(b == 0, 1, b), type);
  return select(b == -1, -a, quotient(a, select((b == 0) | (b == -1), 1, b), type));
}

Reg constant_power(Reg base, uint64_t exponent) {
  Reg result = constant_like(base, 1);
  for (; exponent != 0; exponent >>= 1, base = base * base) {
    if ((exponent & 1) != 0) result = result * base;
  }
  return result;
}

// Squares and multiplies until no lane has exponent bits left.
Reg variable_power(Reg base, Reg exponent) {
  Builder& builder = *base.builder;
  const int lanes = std::max(base.lanes(), exponent.lanes());
  const auto variable = [&](Reg x) { return builder.variable(builder.splat(x, lanes)); };
  const Reg result = variable(constant_like(base, 1));
  const Reg square = variable(base);
  const Reg remaining = variable(exponent);
  builder.repeat([&] {
    const Reg bits = builder.get(remaining);
    const Reg factor = builder.get(square);
    const Reg used = select((bits & 1) == 0, 1, factor);
    builder.set(result, builder.get(result) * used);
    builder.set(square, factor * factor);
    builder.set(remaining, shr_unsigned(bits, 1));
    return any(builder.get(remaining) != 0);
  });
  return builder.get(result);
}

Reg shift_or_zero(Prim shift, Reg x, Reg amount, ElementType type) {
  const Reg shifted = arithmetic(shift, x, amount & (bit_width(x.type()) - 1));
  return select(less_unsigned(amount, bit_width(type)), shifted, 0);
}

}  // namespace

Reg less(Reg a, Reg b, ElementType type) {
  return needs_unsigned(type) ? less_unsigned(a, b) : a < b;
}

Reg maximum(Reg a, Reg b, ElementType type) {
  return needs_unsigned(type) ? select(less_unsigned(a, b), b, a) : max(a, b);
}

Reg minimum(Reg a, Reg b, ElementType type) {
  return needs_unsigned(type) ? select(less_unsigned(a, b), a, b) : min(a, b);
}

Reg sign(Reg x, ElementType type) {
  return is_signed(type) ? max(min(x, 1), -1) : select(x == 0, x, 1);
}

Reg count_leading_zeros(Reg x, ElementType type) {
  const int spare = bit_width(x.type()) - bit_width(type);
  return unary(Prim::CountLeadingZeros, zero_extend(x, type)) - spare;
}

Reg divide(Reg a, Reg b, ElementType type) {
  if (is_plain_divisor(b, type)) return divide_directly(a, b, type);
  return select(b == 0, -1, guarded_quotient(a, b, type));
}

Reg remainder(Reg a, Reg b, ElementType type) {
  if (!is_plain_divisor(b, type)) return a - guarded_quotient(a, b, type) * b;
  return arithmetic(is_signed(type) ? Prim::Rem : Prim::RemUnsigned, a, b);
}

Reg power(Reg base, Reg exponent, ElementType type) {
  // Of a negative exponent, only the parity matters.
  const Reg bits = is_signed(type) ? select(exponent < 0, exponent & 1, exponent) : exponent;
  const std::optional<uint64_t> known = bits.constant_bits();
  const Reg result =
      known ? constant_power(base, *known & low_mask(bit_width(type))) : variable_power(base, bits);
  return is_signed(type) ? select((exponent < 0) & (abs(base) != 1), 0, result) : result;
}

Reg shift_left(Reg x, Reg amount, ElementType type) {
  return shift_or_zero(Prim::Shl, x, amount, type);
}

Reg shift_right_logical(Reg x, Reg amount, ElementType type) {
  return shift_or_zero(Prim::ShrUnsigned, zero_extend(x, type), amount, type);
}

Reg shift_right_arithmetic(Reg x, Reg amount, ElementType type) {
  const int width = bit_width(type);
  const Reg as_signed = is_signed(type) ? x : wrap_integer(x, integer_type(width, true));
  return shr_signed(as_signed, select(less_unsigned(amount, width), amount, width - 1));
}

}  // namespace nybble::kernel::integers
