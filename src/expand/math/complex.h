// Complex arithmetic and functions on pairs of real values. Branch cuts are C's, and no formula
// overflows or underflows before its result does.
#pragma once

#include "expand/math/expr.h"

namespace nybble::expand::math {

struct Complex {
  Expr re;
  Expr im;
};

inline Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
inline Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
inline Complex operator-(Complex z) { return {-z.re, -z.im}; }
inline Complex conj(Complex z) { return {z.re, -z.im}; }
inline Complex times_i(Complex z) { return {-z.im, z.re}; }
inline Complex over_i(Complex z) { return {z.im, -z.re}; }
inline Complex select(Expr condition, Complex a, Complex b) {
  return {select(condition, a.re, b.re), select(condition, a.im, b.im)};
}
inline Complex convert(Complex z, ElementType part) {
  return {convert(z.re, part), convert(z.im, part)};
}

Complex operator*(Complex a, Complex b);
Complex operator/(Complex a, Complex b);
Complex square(Complex z);
Expr abs(Complex z);
Expr log_abs(Complex z);
Complex sign(Complex z);

Complex sqrt(Complex z);
Complex rsqrt(Complex z);
Complex cbrt(Complex z);
Complex exp(Complex z);
Complex exp2(Complex z);  // Needs F64 parts.
Complex expm1(Complex z);
Complex logistic(Complex z);
Complex log(Complex z);
Complex log2(Complex z);
Complex log1p(Complex z);
Complex pow(Complex base, Complex exponent);

Complex sin(Complex z);
Complex cos(Complex z);
Complex tan(Complex z);
Complex sinh(Complex z);
Complex cosh(Complex z);
Complex tanh(Complex z);
Complex atan2(Complex y, Complex x);

// The rest need F64 parts.
// The w for which asin(z) = atan2(z.re, w.re) + i copysign(w.im, z.im).
Complex asin_kernel(Complex z);
Complex asin(Complex z);
Complex acos(Complex z);
Complex atan(Complex z);
Complex asinh(Complex z);
Complex acosh(Complex z);
Complex atanh(Complex z);

}  // namespace nybble::expand::math
