// Real functions that have no op of their own, for F32 and F64.
#pragma once

#include "expand/math/expr.h"

namespace nybble::expand::math {

// sinh(x) and cosh(x) are these two times `factor`, which is 1 unless they nearly overflow.
struct Hyperbolic {
  Expr sinh;
  Expr cosh;
  Expr factor;
};

// exp(x) is finite up to here.
inline double exp_limit(Expr x) { return x.by_precision(88, 709); }

Hyperbolic hyperbolic(Expr x);
Expr sinh(Expr x);
Expr cosh(Expr x);

Expr asin(Expr x);
Expr acos(Expr x);
Expr atan(Expr x);
Expr asinh(Expr x);
Expr acosh(Expr x);
Expr atanh(Expr x);

Expr bessel_i1e(Expr x);

}  // namespace nybble::expand::math
