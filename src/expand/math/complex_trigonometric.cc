// The circular and hyperbolic functions of complex numbers, and their inverses.
#include <numbers>

#include "expand/math/complex.h"
#include "expand/math/real.h"

namespace nybble::expand::math {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

// Past this, 1 is nothing beside a part; below it, squares are safe.
constexpr double kLarge = 0x1p100;

Expr is_large(Complex z) { return (abs(z.re) > kLarge) | (abs(z.im) > kLarge); }

// i conj(z), which turns an odd circular function into its hyperbolic twin and back.
Complex swapped(Complex z) { return {z.im, z.re}; }

// A zero stays one, however large the hyperbolic function is.
Expr product(Expr circular, Expr hyperbolic, Expr factor) {
  return select(circular == 0, circular * copysign(factor.number(1), hyperbolic),
                circular * hyperbolic * factor);
}

}  // namespace

Complex sinh(Complex z) {
  const Hyperbolic h = hyperbolic(z.re);
  return {select(z.re == 0, z.re, cos(z.im) * h.sinh * h.factor),
          product(sin(z.im), h.cosh, h.factor)};
}

Complex cosh(Complex z) {
  const Hyperbolic h = hyperbolic(z.re);
  return {cos(z.im) * h.cosh * h.factor,
          select(z.re == 0, 0, product(sin(z.im), h.sinh, h.factor))};
}

// Both terms of the divisor are positive, so nothing cancels near the poles.
Complex tanh(Complex z) {
  const Hyperbolic h = hyperbolic(z.re);
  const Expr cosine = cos(z.im);
  const Expr wave = sin(z.im) * cosine;
  const Expr divisor = fma(h.sinh, h.sinh, cosine * cosine);
  const Complex saturated{copysign(z.re.number(1), z.re),
                          select(is_infinite(z.re), 0, 4 * wave * exp(-2 * abs(z.re)))};
  const Expr is_saturated = is_infinite(z.re) | ((abs(z.re) > 20) & is_finite(z.im));
  return select(is_saturated, saturated, {h.sinh * h.cosh / divisor, wave / divisor});
}

Complex sin(Complex z) { return swapped(sinh(swapped(z))); }
Complex cos(Complex z) { return cosh(times_i(z)); }
Complex tan(Complex z) { return swapped(tanh(swapped(z))); }

Complex atan2(Complex y, Complex x) {
  return over_i(log((x + times_i(y)) / sqrt(square(x) + square(y))));
}

// After Hull, Fairgrieve and Tang (1997). With m the mean distance of z from 1 and -1, the parts
// are sqrt(m^2 - x^2) and acosh(m). Of m - |x| and m - 1, one is `wide` and the other y^2 `thin`;
// both are sums of positive terms.
Complex asin_kernel(Complex z) {
  const Expr x = abs(z.re);
  const Expr y = abs(z.im);
  const Expr far = sqrt(fma(y, y, (x + 1) * (x + 1)));
  const Expr near = select(x == 1, y, sqrt(fma(y, y, (x - 1) * (x - 1))));
  const Expr mean = (far + near) * 0.5;
  const Expr far_sum = far + (x + 1);
  const Expr near_sum = near + abs(x - 1);
  const Expr wide = fma(y, y / far_sum, near_sum) * 0.5;
  const Expr thin = 0.5 / far_sum + 0.5 / near_sum;

  const Expr leg = select(x <= 1, sqrt(wide * (mean + x)), y * sqrt(thin * (mean + x)));
  const Expr growth =
      select(x < 1, y * fma(y, thin, sqrt(thin * (mean + 1))), wide + sqrt(wide * (mean + 1)));
  return select(is_large(z), {y, log_abs(z) + ln2}, {leg, log1p(growth)});
}

Complex asin(Complex z) {
  const Complex w = asin_kernel(z);
  return {atan2(z.re, w.re), copysign(w.im, z.im)};
}

Complex acos(Complex z) {
  const Complex w = asin_kernel(z);
  return {atan2(w.re, z.re), -copysign(w.im, z.im)};
}

Complex acosh(Complex z) {
  const Complex w = asin_kernel(z);
  return {w.im, copysign(atan2(w.re, z.re), z.im)};
}

Complex atanh(Complex z) {
  const Expr x = abs(z.re);
  const Expr y = abs(z.im);
  const Expr usual = log1p(4 * x / fma(y, y, (1 - x) * (1 - x))) * 0.25;
  const Expr by_pole = (ln2 - log(y)) * 0.5;
  const Complex bounded{select((x == 1) & (y < 1 / kLarge), by_pole, usual),
                        atan2(y + y, fma(-y, y, fma(-x, x, 1))) * 0.5};

  // Far out, the real part is that of 1 / z.
  const Expr half_size = abs(Complex{x * 0.5, y * 0.5});
  const Complex distant{select(is_finite(half_size), x * 0.25 / half_size / half_size, 0),
                        select(is_nan(y), y, pi / 2)};
  const Complex result = select(is_large(z), distant, bounded);
  return {copysign(result.re, z.re), copysign(result.im, z.im)};
}

Complex asinh(Complex z) { return swapped(asin(swapped(z))); }
Complex atan(Complex z) { return swapped(atanh(swapped(z))); }

}  // namespace nybble::expand::math
