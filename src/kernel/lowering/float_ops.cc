#include "kernel/lowering/float_ops.h"

#include <utility>

#include "kernel/lowering/float_bits.h"
#include "kernel/lowering/narrow_float.h"
#include "kernel/math/support.h"

namespace nybble::kernel::floats {

// The Max and Min primitives give their second operand for a NaN or two zeros, so trying both
// orders shows those cases. Or-ing bits keeps a NaN, and prefers -0.
Reg maximum(Reg a, Reg b) {
  if (constant_number(b)) std::swap(a, b);
  if (const double bound = constant_number(a).value_or(kNan); !std::isnan(bound)) {
    return bound == 0 && !std::signbit(bound) ? max(a, b) + 0 : max(a, b);
  }
  const Reg one = as_integer(max(a, b));
  const Reg other = as_integer(max(b, a));
  return as_float(one | other) - as_float(one ^ other);
}

Reg minimum(Reg a, Reg b) {
  if (constant_number(b)) std::swap(a, b);
  const double bound = constant_number(a).value_or(kNan);
  if (!std::isnan(bound) && !(bound == 0 && std::signbit(bound))) return min(a, b);
  return as_float(as_integer(min(a, b)) | as_integer(min(b, a)));
}

Reg sign(Reg x) { return select(abs(x) > 0, with_sign_of(constant_like(x, 1), x), x); }

// Adding exactly one half would carry the number just below it up to 1.
Reg round_away(Reg x) {
  const Reg almost_half = constant_like(x, 0.5 - two_to(-2 - mantissa_bits(x)));
  return unary(Prim::Trunc, x + with_sign_of(almost_half, x));
}

// While the quotient is an exact integer it is at most one too large, and the rest is exact.
Reg remainder(Reg a, Reg b) {
  const Reg quotient = unary(Prim::Trunc, abs(a) / abs(b));
  const Reg rest = fma(-quotient, abs(b), abs(a));
  const Reg usual = with_sign_of(select(rest < 0, rest + abs(b), rest), a);
  const Reg is_hard = (quotient >= two_to(mantissa_bits(a))) | (abs(b) == kInfinity);
  return a.builder->patch(is_hard, usual, [&] {
    return math::call_library([](double x, double y) { return std::fmod(x, y); }, a, b);
  });
}

Reg reduce_precision(Reg x, const FloatFormat& format, const ir::ReducePrecisionAttrs& target) {
  Reg result = x;
  if (target.mantissa_bits < format.mantissa_bits) {
    const int dropped = mantissa_bits(x) - target.mantissa_bits;
    result = as_float(round_bits(as_integer(x), dropped));
    if (format.bias < exponent_bias(x)) {
      // The format's subnormals are normal here, but must round at a fixed position.
      const double shifter = two_to(1 - format.bias + dropped);
      const Reg subnormal = with_sign_of(abs(x) + shifter - shifter, x);
      result = select(abs(x) < two_to(1 - format.bias), subnormal, result);
    }
  }
  if (target.exponent_bits < format.exponent_bits) {
    const int bias = (1 << (target.exponent_bits - 1)) - 1;
    const Reg size = abs(result);
    const Reg flushed = select(size < two_to(1 - bias), 0, size);
    result = with_sign_of(select(size >= two_to(bias + 1), kInfinity, flushed), x);
  }
  // Without a mantissa there is no NaN.
  return select(is_nan(x), target.mantissa_bits > 0 ? x : constant_like(x, kInfinity), result);
}

}  // namespace nybble::kernel::floats
