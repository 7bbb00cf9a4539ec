#include "expand/math/gamma.h"

#include <array>
#include <cmath>
#include <numbers>

#include "expand/math/coefficients.h"

namespace nybble::expand::math {
namespace {

using std::numbers::pi;

// B2, B4, B6, ...
constexpr auto kBernoulli =
    std::to_array<double>({1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730,
                           7.0 / 6, -3617.0 / 510, 43867.0 / 798, -174611.0 / 330});

// From here on, series in those numbers reach the precision of F64.
constexpr int kAsymptotic = 10;

// The sum of B(n) / divisor(n) / z^(n - 2) over n = 2, 4, 6, ...
Expr bernoulli_series(Expr z, int (*divisor)(int)) {
  const Expr step = 1 / (z * z);
  Expr sum = z.number(0);
  for (int i = kBernoulli.size(); i > 0; --i) {
    sum = fma(sum, step, kBernoulli[i - 1] / divisor(2 * i));
  }
  return sum;
}

// For z >= 1/2. Small arguments move to within 1/2 of 2, by gamma(z + 1) = z gamma(z).
Expr lgamma_right(Expr z) {
  const Expr nearest = floor(z + 0.5);
  const Expr offset = z - nearest;
  Expr product = z.number(1);
  for (int k = 2; k < kAsymptotic; ++k)
    product = select(nearest > k, product * (offset + k), product);

  const Expr is_large = nearest > kAsymptotic;
  const Expr logarithm = log(select(is_large | (nearest == 1), z, product));
  const Expr small =
      fma(offset, evaluate(kLgamma, offset), select(nearest == 1, -logarithm, logarithm));
  const Expr series = bernoulli_series(z, [](int n) { return n * (n - 1); }) / z;
  const Expr stirling = fma(z - 0.5, logarithm - 1, series + (std::log(2 * pi) - 1) / 2);
  return select(is_large, stirling, small);
}

// pi times the distance to the nearest integer.
Expr reflection_angle(Expr x) { return pi * (x - round_even(x)); }

Expr is_pole(Expr x) { return (x <= 0) & is_whole(x); }
Expr is_even(Expr x) { return is_whole(x * 0.5); }

// The sum of (far + k)^-s over k = 0, 1, ...
Expr zeta_tail(Expr s, Expr far) {
  const Expr step = 1 / (far * far);
  Expr series = s.number(0);
  for (int i = kBernoulli.size(); i > 0; --i) {
    const Expr growth = (s + (2 * i - 1)) * (s + 2 * i) * step;
    series = fma(series, growth, kBernoulli[i - 1] / std::tgamma(2 * i + 1));
  }
  const Expr last = pow(far, -s);
  return select(last == 0, 0, last * (far / (s - 1) + 0.5 + series * s / far));
}

}  // namespace

Expr lgamma(Expr x) {
  const Expr reflects = x < 0.5;
  const Expr right = lgamma_right(select(reflects, 1 - x, x));
  const Expr reflected = std::log(pi) - log(abs(sin(reflection_angle(x)))) - right;
  return select(is_pole(x) | is_infinite(x), kInfinity, select(reflects, reflected, right));
}

Expr digamma(Expr x) {
  const Expr reflects = x < 0;
  const Expr z = select(reflects, 1 - x, x);
  const Expr far = z + kAsymptotic;
  Expr sum = (0.5 + bernoulli_series(far, [](int n) { return n; }) / far) / far;
  for (int k = kAsymptotic - 1; k >= 0; --k) sum = sum + 1 / (z + k);
  const Expr right = log(far) - sum;
  return select(is_pole(x), kNan, select(reflects, right - pi / tan(reflection_angle(x)), right));
}

Expr polygamma(Expr n, Expr x) {
  const Expr size = exp(lgamma(n + 1)) * zeta(n + 1, x);
  const Expr result = select(n == 0, digamma(x), select(is_even(n), -size, size));
  return select(is_whole(n) & (n >= 0), result, kNan);
}

// Some terms one by one, and the rest by the Euler-Maclaurin formula. That needs large arguments,
// so the terms of a negative q are two runs that lead away from zero.
Expr zeta(Expr s, Expr q) {
  const Expr negatives = select(q < -1, -floor(q), 0);
  const Expr right = q + negatives;
  const Expr left = 1 - right;
  // Where s is odd the runs cancel, so their terms are paired before they are summed.
  const auto both = [&](Expr on_right, Expr on_left, Expr has_left) {
    return on_right + select(has_left, select(is_even(s), on_left, -on_left), 0);
  };
  Expr sum = both(zeta_tail(s, right + kAsymptotic), zeta_tail(s, left + kAsymptotic),
                  negatives > kAsymptotic);
  for (int k = kAsymptotic - 1; k >= 0; --k)
    sum = sum + both(pow(right + k, -s), pow(left + k, -s), negatives > k);
  sum = both(sum, -zeta_tail(s, 1 - q), negatives > kAsymptotic);

  sum = select(is_pole(q), select_number(is_even(s), kInfinity, kNan, s), sum);
  return select(s == 1, kInfinity, select((s < 1) | ((q <= 0) & ~is_whole(s)), kNan, sum));
}

}  // namespace nybble::expand::math
