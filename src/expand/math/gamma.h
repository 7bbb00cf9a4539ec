// The gamma function's relatives. They lose digits near their zeros, so evaluate them in F64.
#pragma once

#include "expand/math/expr.h"

namespace nybble::expand::math {

Expr lgamma(Expr x);
Expr digamma(Expr x);
Expr polygamma(Expr n, Expr x);
// Hurwitz's: the sum of (q + k)^-s over k >= 0.
Expr zeta(Expr s, Expr q);

}  // namespace nybble::expand::math
