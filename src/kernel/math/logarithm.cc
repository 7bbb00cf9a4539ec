// Logarithms. Each writes its argument as 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2),
// and uses log(1 + f) = 2 atanh(s) for s = f / (2 + f).
#include "kernel/math/coefficients.h"
#include "kernel/math/functions.h"
#include "kernel/math/support.h"

namespace nybble::kernel::math {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

struct Reduced {
  Reg n;
  Reg f;
};

int64_t pivot_bits(Reg x) { return bits_like(x, std::numbers::sqrt2 / 2); }
int64_t mantissa_mask(Reg x) { return (int64_t{1} << mantissa_bits(x)) - 1; }

// The signed number above the mantissa bits, as a float.
Reg exponent_of(Reg bits) {
  if (bits.type() == Type::I32) return convert(shr_signed(bits, 23), Type::F32);
  // AVX2 can neither shift nor convert signed 64-bit lanes.
  const Reg biased = shr_unsigned(bits, 52) ^ (std::bit_cast<int64_t>(0x1p52) + 2048);
  return as_float(biased) - (0x1p52 + 2048);
}

Reduced reduce_bits(Reg bits, Reg model) {
  bits = bits - pivot_bits(model);
  return {exponent_of(bits), as_float((bits & mantissa_mask(model)) + pivot_bits(model)) - 1};
}

Reduced reduce(Reg x) {
  const int64_t shift = mantissa_bits(x);
  const Reg normalized = as_integer(x * two_to(shift)) - (shift << shift);
  return reduce_bits(select(x < least_normal(x), normalized, as_integer(x)), x);
}

// Since 2 s = f - s f, the rounding of s touches only a small correction: log(1 + f) = f + s t.
struct Correction {
  Reg s;
  Reg t;
};

Correction correction_of(Reg f) {
  const Reg s = f / (f + 2);
  const Reg square = s * s;
  return {s, fma(evaluate(kLog, square), square, -f)};
}

Reg log_of(const Reduced& x) {
  const auto [s, t] = correction_of(x.f);
  return fma(x.n, ln2, fma(s, t, x.f));
}

// `result`, unless x is not positive and finite.
Reg with_special_cases(Reg result, Reg x) {
  const Reg limit = select(x == 0, constant_like(x, -kInfinity), kNan);
  return select(x <= 0, limit, select(x < kInfinity, result, x));
}

}  // namespace

Reg log(Reg x) { return with_special_cases(log_of(reduce(x)), x); }

Reg log_of_normal(Reg x) { return log_of(reduce_bits(as_integer(x), x)); }

Reg log2(Reg x) {
  const auto [n, f] = reduce(x);
  const auto [s, t] = correction_of(f);
  return with_special_cases(fma(f, log2e, s * log2e * t) + n, x);
}

// f = x / 2^n - (1 - 1 / 2^n) avoids the rounding of 1 + x.
Reg log1p(Reg x) {
  const Reg sum = x + 1;
  const Reg exponent = (as_integer(sum) - pivot_bits(x)) & ~mantissa_mask(x);
  // 4 / 2^n is normal for every n.
  const Reg scaled_four = as_float(bits_like(x, 4) - exponent);
  const Reg f = as_float(as_integer(x) - exponent) - fma(scaled_four, -0.25, 1);
  return with_special_cases(with_sign_of(log_of({exponent_of(exponent), f}), x), sum);
}

Extended log_extended(Reg x) {
  const auto [n, f] = reduce(x);
  const Reg inverse = 1 / (f + 2);
  const Reg s = f * inverse;
  const Reg s_low = fma(-s, f, fma(s, -2, f)) * inverse;
  const Reg square = s * s;
  const Reg cube = s * square;
  const Reg cube_low = fma(s, fma(s, s, -square), fma(s, square, -cube));

  // atanh(s), whose first two terms need the extra precision.
  constexpr double kThird = 1.0 / 3;
  const double third_low = by_precision(x, -9.934107462565104e-09, 1.850371707708594e-17);
  const Reg head = fma(cube, kThird, s);
  Reg tail = fma(cube, kThird, s - head) + fma(s_low, square, s_low);
  tail = fma(cube_low, kThird, tail);
  tail = fma(cube, fma(evaluate(kPreciseLog, square), square, third_low), tail);

  // The first part of ln 2 is short enough for an exact product with n.
  const double ln2_head = by_precision(x, 0x1.62e4p-1, 0x1.62e42fefa38p-1);
  const double ln2_tail = by_precision(x, 1.4286068203094173e-06, 5.497923018708371e-14);
  const Reg whole = n * ln2_head;
  const Reg sum = fma(head, 2, whole);
  const Reg rest = fma(n, ln2_tail, fma(tail, 2, fma(head, 2, whole - sum)));
  const Reg high = sum + rest;
  return {high, (sum - high) + rest};
}

}  // namespace nybble::kernel::math
