// Complex arithmetic, roots, exponentials and logarithms.
#include "expand/math/complex.h"

#include <cmath>
#include <numbers>

#include "expand/math/real.h"

namespace nybble::expand::math {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

Expr is_zero(Complex z) { return (z.re == 0) & (z.im == 0); }
Expr has_infinity(Complex z) { return is_infinite(z.re) | is_infinite(z.im); }
Complex scaled(Complex z, Operand factor) { return {z.re * factor, z.im * factor}; }
Complex real_number(Expr model, double x) { return {model.number(x), model.number(0)}; }

// Brings a huge or tiny number to where its parts can be squared.
class Rescaling {
 public:
  explicit Rescaling(Complex z) : size_(max(abs(z.re), abs(z.im))) {}

  Complex apply(Complex z) const { return scaled(z, undone(-1)); }
  // The factor that was taken out, to some power, and its logarithm.
  Expr undone(double power) const {
    return choose(std::exp2(power * shift()), std::exp2(-power * shift()), 1);
  }
  Expr undone_log(double log_of_two) const {
    return choose(shift() * log_of_two, -shift() * log_of_two, 0);
  }

 private:
  double shift() const { return size_.by_precision(90, 700); }
  Expr choose(double huge, double tiny, double usual) const {
    const double limit = size_.by_precision(0x1p40, 0x1p400);
    return select(size_ > limit, huge, select_number(size_ < 1 / limit, tiny, usual, size_));
  }

  Expr size_;
};

Expr plain_abs(Complex z) { return sqrt(fma(z.re, z.re, z.im * z.im)); }

// A sum that keeps what its roundings lose.
struct CompensatedSum {
  Expr high;
  Expr low;

  static CompensatedSum square_of(Expr x) { return {x * x, fma(x, x, -(x * x))}; }
  CompensatedSum plus(const CompensatedSum& other) const {
    const Expr sum = high + other.high;
    const Expr taken = sum - high;
    return {sum, ((high - (sum - taken)) + (other.high - taken)) + (low + other.low)};
  }
};

// 1 or 0 with the sign of each part, as it is infinite or not.
Complex direction_of_infinity(Complex z) {
  const auto part = [](Expr x) { return copysign(convert(is_infinite(x), x.type()), x); };
  return {part(z.re), part(z.im)};
}

// Near the unit circle, the result is in the low bits of the squares.
Expr logarithm_of_abs(Complex z, ir::Op logarithm, double log_of_e, double log_of_two) {
  const Rescaling rescaling(z);
  const Complex w = rescaling.apply(z);
  const CompensatedSum sum = CompensatedSum::square_of(w.re).plus(CompensatedSum::square_of(w.im));
  const Expr correction = select(is_zero(z), 0, sum.low / sum.high);
  const Expr twice = fma(correction, log_of_e, apply(logarithm, {sum.high}));
  return select(has_infinity(z), kInfinity, fma(twice, 0.5, rescaling.undone_log(log_of_two)));
}

}  // namespace

Complex operator*(Complex a, Complex b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// Smith's method, then C's rules for zeros and infinities where that gives only NaNs.
Complex operator/(Complex a, Complex b) {
  const Expr turns = abs(b.re) < abs(b.im);
  const Complex n = select(turns, over_i(a), a);
  const Complex d = select(turns, over_i(b), b);
  const Expr ratio = d.im / d.re;
  const Expr divisor = fma(d.im, ratio, d.re);
  const Complex usual{fma(n.im, ratio, n.re) / divisor, fma(-n.re, ratio, n.im) / divisor};

  // The direction of the quotient, times its size.
  const Complex top = select(has_infinity(a), direction_of_infinity(a), a);
  const Complex bottom{select(is_zero(b), copysign(b.re.number(1), b.re), b.re), b.im};
  const Complex direction = top * conj(select(has_infinity(b), direction_of_infinity(b), bottom));
  const Expr size = select_number(has_infinity(a) | is_zero(b), kInfinity, 1, b.re) *
                    select_number(has_infinity(b), 0, 1, b.re);
  const Complex special = scaled(direction, size);
  return select(is_nan(usual.re) & is_nan(usual.im), special, usual);
}

Complex square(Complex z) {
  const Expr cancels = (abs(z.re) == abs(z.im)) & is_finite(z.re);
  return {select(cancels, 0, (z.re - z.im) * (z.re + z.im)), z.re * z.im * 2};
}

Expr abs(Complex z) {
  const Rescaling rescaling(z);
  return select(has_infinity(z), kInfinity, plain_abs(rescaling.apply(z)) * rescaling.undone(1));
}

Expr log_abs(Complex z) { return logarithm_of_abs(z, ir::Op::Log, 1, ln2); }

Complex sign(Complex z) {
  const Rescaling rescaling(z);
  const Expr size = plain_abs(rescaling.apply(z));
  // Growing first and shrinking last keeps a much smaller part from underflowing.
  const Expr factor = rescaling.undone(-1);
  const auto part = [&](Expr x) { return x * max(factor, 1) / size * min(factor, 1); };
  return select(is_zero(z), z, {part(z.re), part(z.im)});
}

Complex sqrt(Complex z) {
  const Rescaling rescaling(z);
  const Complex w = rescaling.apply(z);
  const Expr root = sqrt((abs(w.re) + plain_abs(w)) * 0.5) * rescaling.undone(0.5);
  const Expr larger = select(has_infinity(z), kInfinity, root);
  const Expr smaller =
      select(is_zero(z) | is_infinite(z.im), larger, abs(z.im) / (larger + larger));
  const Expr is_left = z.re < 0;
  return {select(is_left, smaller, larger), copysign(select(is_left, larger, smaller), z.im)};
}

Complex rsqrt(Complex z) { return real_number(z.re, 1) / sqrt(z); }

Complex cbrt(Complex z) {
  const Expr angle = atan2(z.im, z.re) / 3;
  const Expr size = cbrt(abs(z));
  return {size * cos(angle), select(angle == 0, angle, size * sin(angle))};
}

Complex exp(Complex z) {
  // A small sine or cosine may bring a result back into range.
  const Expr is_huge = z.re > exp_limit(z.re);
  const Expr e = exp(select(is_huge, z.re * 0.5, z.re));
  const Expr rest = select(is_huge, e, 1);
  return {e * cos(z.im) * rest, select(z.im == 0, z.im, e * sin(z.im) * rest)};
}

Complex exp2(Complex z) {
  // The angle is in two parts, since its rounding would grow with z.im.
  constexpr double kLn2Low = 2.3190468138462996e-17;
  const Expr high = z.im * ln2;
  const Expr low = fma(z.im, kLn2Low, fma(z.im, ln2, -high));
  const Complex turn = Complex{cos(high), sin(high)} * Complex{cos(low), sin(low)};
  // As in exp. Taking out a whole power keeps powers of two exact.
  const Expr is_huge = z.re > 1000;
  const Expr e = apply(ir::Op::Exp2, {select(is_huge, z.re - 1000, z.re)});
  const Expr rest = select_number(is_huge, 0x1p1000, 1, e);
  return {e * turn.re * rest, select(z.im == 0, z.im, e * turn.im * rest)};
}

Complex expm1(Complex z) {
  const Complex e = exp(z);
  const Expr half_sine = sin(z.im * 0.5);
  const Expr near_zero = fma(expm1(z.re), cos(z.im), -2 * half_sine * half_sine);
  return {select(abs(z.re) > 1, e.re - 1, near_zero), e.im};
}

Complex logistic(Complex z) {
  const Expr is_left = z.re < 0;
  const Complex e = exp(select(is_left, z, -z));
  return select(is_left, e, real_number(z.re, 1)) / Complex{e.re + 1, e.im};
}

Complex log(Complex z) { return {log_abs(z), atan2(z.im, z.re)}; }

Complex log2(Complex z) {
  return {logarithm_of_abs(z, ir::Op::Log2, log2e, 1), atan2(z.im, z.re) * log2e};
}

// For a small z, |1 + z|^2 - 1 = 2 x + x^2 + y^2, whose terms may cancel.
Complex log1p(Complex z) {
  const CompensatedSum sum = CompensatedSum{z.re * 2, z.re.number(0)}
                                 .plus(CompensatedSum::square_of(z.im))
                                 .plus(CompensatedSum::square_of(z.re));
  const Complex far = log({z.re + 1, z.im});
  const Expr is_small = (abs(z.re) < 0.5) & (abs(z.im) < 2);
  return {select(is_small, log1p(sum.high + sum.low) * 0.5, far.re), far.im};
}

Complex pow(Complex base, Complex exponent) {
  const Complex l = log(base);
  // A real exponent adds no angle, even to a zero or infinite base.
  const Expr twist = select(exponent.im == 0, 0, exponent.im * l.re);
  const Complex result =
      exp({fma(exponent.re, l.re, -(exponent.im * l.im)), fma(exponent.re, l.im, twist)});
  const Expr is_one = is_zero(exponent) | is_zero(l);
  const Expr vanishes = is_zero(base) & (exponent.re > 0);
  return select(is_one, real_number(l.re, 1), select(vanishes, real_number(l.re, 0), result));
}

}  // namespace nybble::expand::math
