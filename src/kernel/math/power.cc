#include "kernel/math/functions.h"
#include "kernel/math/support.h"

namespace nybble::kernel::math {
namespace {

// Unlike sqrt, a power of one half is positive for -0 and -inf.
Reg half_power(Reg x) { return select(x == -kInfinity, kInfinity, unary(Prim::Sqrt, x + 0)); }

// The exponents for which a few operations stay within the error bound.
Reg simple_power(Reg x, double exponent) {
  if (exponent == 0) return constant_like(x, 1);
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (exponent == 4) return (x * x) * (x * x);
  if (exponent == -1) return 1 / x;
  if (exponent == -2) return 1 / x / x;
  if (exponent == 0.5) return half_power(x);
  if (exponent == -0.5) return 1 / half_power(x);
  if (exponent == 1.5) return abs(x) * half_power(x);
  return {};
}

// For x >= 0.
Reg magnitude_power(Reg x, Reg y) {
  const Extended logarithm = log_extended(x);
  const Reg high = select(x == 0, -kInfinity, select(x < kInfinity, logarithm.high, x));
  const Reg product = y * high;
  const Reg error = fma(y, logarithm.low, fma(y, high, -product));
  // The error means nothing once the result is sure to be 0 or infinite.
  const Reg result = exp_extended({product, select(abs(product) < 1000, error, 0)});
  return select((x == 1) | (y == 0), 1, result);
}

}  // namespace

Reg pow(Reg x, Reg y) {
  if (const std::optional<double> exponent = constant_number(y)) {
    if (const Reg result = simple_power(x, *exponent)) return result;
  }
  if (constant_number(x).value_or(0) > 0) return magnitude_power(x, y);

  const Reg magnitude = magnitude_power(abs(x), y);
  const Reg is_fraction = unary(Prim::Trunc, y) != y;
  const Reg is_odd = fma(unary(Prim::Floor, y * 0.5), -2, y) == 1;
  const Reg result = select(is_odd & ~is_fraction, with_sign_of(magnitude, x), magnitude);
  return select(is_fraction & (x < 0) & (x > -kInfinity), kNan, result);
}

Reg cbrt(Reg x) {
  const Reg magnitude = abs(x);
  const Reg is_subnormal = magnitude < least_normal(x);
  const Reg a = select(is_subnormal, magnitude * 0x1p54, magnitude);

  // A third of the bits is a third of the logarithm, which gives the root within 4%.
  const int dropped = bit_width(x.type()) - 32;
  const Type integer = as_integer(x).type();
  const Reg top = is_f64(x) ? convert(shr_unsigned(as_integer(a), 32), Type::I32) : as_integer(a);
  const double offset = (exponent_bias(x) * 2 / 3.0 - 0.033) * two_to(mantissa_bits(x) - dropped);
  const Reg guess = convert(fma(convert(top, Type::F32), 1 / 3.0, offset), Type::I32);
  Reg root = as_float(is_f64(x) ? convert(guess, integer) << dropped : guess);

  // Each Newton step squares the error.
  const int steps = is_f64(x) ? 4 : 3;
  for (int i = 0; i < steps; ++i) root = fma(a / (root * root) - root, 1 / 3.0, root);
  root = select(is_subnormal, root * 0x1p-18, root);
  return select((magnitude > 0) & (magnitude < kInfinity), with_sign_of(root, x), x);
}

}  // namespace nybble::kernel::math
