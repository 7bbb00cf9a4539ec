// exp and its relatives. Each writes its argument as n ln 2 + r, with |r| <= ln 2 / 2.
#include "kernel/math/coefficients.h"
#include "kernel/math/functions.h"
#include "kernel/math/support.h"

namespace nybble::kernel::math {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

Reg remainder_of(Reg x, Reg n) { return fma(n, -ln2_low(x), fma(n, -ln2, x)); }

Reg expm1_near_zero(Reg r) { return fma(estrin(kExp.coefficients(is_f64(r)), r), r * r, r); }

Reg exp_near_zero(Reg r) { return fma(fma(horner(kExp.coefficients(is_f64(r)), r), r, 1), r, 1); }

// The power of two whose exponent field is the low bits of n.
Reg scale_of(const Rounded& n) { return as_float(n.bits << mantissa_bits(n.value)); }

double overflow_limit(Reg x) { return by_precision(x, 89, 710); }

// 2^n exp(r), where n was rounded with an offset of twice the exponent's bias.
Reg scaled_exp(const Rounded& n, Reg r) {
  // 2^n in two halves, since it may be subnormal or just past the largest number.
  const int shift = mantissa_bits(r);
  const Reg first = as_float((n.bits << (shift - 1)) & bits_like(r, kInfinity));
  const Reg second = as_float((n.bits << shift) - as_integer(first));
  return fma(expm1_near_zero(r), first, first) * second;
}

}  // namespace

Reg exp_extended(Extended x) {
  // At the lower limit the scales are 0, so exp(-inf) needs no slow subnormal arithmetic.
  const int bias = exponent_bias(x.high);
  const Reg clamped = clamp(x.high, -2 * bias * ln2, overflow_limit(x.high));
  const Rounded n = round_product(clamped, log2e, 2 * bias);
  const Reg r = remainder_of(clamped, n.value);
  return scaled_exp(n, x.low ? r + x.low : r);
}

Reg exp(Reg x) { return exp_extended({x, {}}); }

Reg exp_weight(Reg x) {
  const int bias = exponent_bias(x);
  const Reg clamped = clamp(x, -bias * ln2, 1);
  const Rounded n = round_product(clamped, log2e, bias);
  return exp_near_zero(remainder_of(clamped, n.value)) * scale_of(n);
}

// The square is never rounded, which the exponential would magnify.
Reg scaled_gaussian(Reg x, int exponent) {
  const Reg square = x * x;
  const Rounded n = round_product(square, -log2e, exponent_bias(x) + exponent);
  const Reg r = fma(n.value, -ln2, -square) + fma(n.value, -ln2_low(x), fma(-x, x, square));
  return exp_near_zero(r) * scale_of(n);
}

Reg exp2(Reg x) {
  const int bias = exponent_bias(x);
  const Reg clamped = clamp(x, -2 * bias, bias + 1);
  const Rounded n = round_product(clamped, 1, 2 * bias);
  return scaled_exp(n, (clamped - n.value) * ln2);
}

Reg expm1(Reg x) {
  const Reg clamped = clamp(x, -40, overflow_limit(x));
  const Rounded n = round_product(clamped, log2e, exponent_bias(x) - 1);
  const Reg near_zero = expm1_near_zero(remainder_of(clamped, n.value));
  // Half the result, since 2^n alone may overflow.
  const Reg scale = scale_of(n);
  const Reg half = fma(scale, near_zero, scale - 0.5);
  return select(abs(x) < 0x1p-60, x, half + half);
}

// c / (c + c exp(-x)), with c so small that the divisor is finite until the result is 0.
Reg logistic(Reg x) {
  constexpr int kHeadroom = 60;
  const Reg clamped = clamp(-x, -40, by_precision(x, 110, 750));
  const Rounded n = round_product(clamped, log2e, exponent_bias(x) - kHeadroom);
  const double c = two_to(-kHeadroom);
  return c / fma(exp_near_zero(remainder_of(clamped, n.value)), scale_of(n), c);
}

// The addition formula for x = n ln 2 / 2 + r, where tanh(n ln 2 / 2) = (2^n - 1) / (2^n + 1).
// The low part of ln 2 does not matter: tanh flattens faster than n grows.
Reg tanh(Reg x) {
  const Reg clamped = clamp(x, -20, 20);
  const Rounded n = round_product(clamped, 2 * log2e, exponent_bias(x));
  const Reg r = fma(n.value, -ln2 / 2, clamped);
  const Reg square = r * r;
  // Both this sum and the numerator are arranged to keep the sign of a zero.
  const Reg t = fma(fma(evaluate(kTanh, square), square, 0), r, r);
  const Reg scale = scale_of(n);
  const Reg below = -(1 - scale);
  const Reg above = scale + 1;
  return fma(t, above, below) / fma(t, below, above);
}

}  // namespace nybble::kernel::math
