#include "expand/math/real.h"

#include <numbers>

#include "expand/math/coefficients.h"

namespace nybble::expand::math {
namespace {

// From here on, 1 is nothing beside x in any precision.
constexpr double kLarge = 0x1p56;

// sqrt(1 - x^2), with no cancellation.
Expr other_leg(Expr x) { return sqrt(fma(-x, x, 1)); }

// log(1 + usual), or log(2 x) where x is so large that `usual` may have overflowed.
Expr log1p_or_log_twice(Expr usual, Expr x) {
  const Expr is_large = x > kLarge;
  return log1p(select(is_large, x, usual)) + select_number(is_large, std::numbers::ln2, 0, x);
}

}  // namespace

Hyperbolic hyperbolic(Expr x) {
  const Expr is_huge = abs(x) > exp_limit(x);
  const Expr t = expm1(select(is_huge, abs(x) * 0.5, abs(x)));
  const Expr ratio = select(is_huge, 1, t / (t + 1));
  return {copysign((t + ratio) * 0.5, x), fma(t * 0.5, ratio, 1), select(is_huge, t, 1)};
}

Expr sinh(Expr x) {
  const Hyperbolic h = hyperbolic(x);
  return h.sinh * h.factor;
}

Expr cosh(Expr x) {
  const Expr is_huge = abs(x) > exp_limit(x);
  const Expr e = exp(select(is_huge, abs(x) * 0.5, abs(x)));
  return fma(e, 0.5, 0.5 / e) * select(is_huge, e, 1);
}

Expr asin(Expr x) { return atan2(x, other_leg(x)); }
Expr acos(Expr x) { return atan2(other_leg(x), x); }
Expr atan(Expr x) { return atan2(x, 1); }

Expr asinh(Expr x) {
  const Expr a = abs(x);
  return copysign(log1p_or_log_twice(fma(a, a / (1 + sqrt(fma(a, a, 1))), a), a), x);
}

Expr acosh(Expr x) {
  return select(x < 1, kNan, log1p_or_log_twice(x - 1 + sqrt(fma(x, x, -1)), x));
}

Expr atanh(Expr x) {
  const Expr a = abs(x);
  return copysign(log1p((a + a) / (1 - a)) * 0.5, x);
}

Expr bessel_i1e(Expr x) {
  const Expr a = abs(x);
  const Expr near = x * evaluate(kBesselNear, a - 4) / (fma(a, a, a) + 2);
  return select(a <= 8, near, copysign(evaluate(kBesselFar, 8 / a) / sqrt(a), x));
}

}  // namespace nybble::expand::math
