#include "kernel/math/coefficients.h"
#include "kernel/math/functions.h"
#include "kernel/math/support.h"

namespace nybble::kernel::math {

// The fourth root of erfc is tame enough for a short polynomial, which saves an exponential.
Reg erf(Reg x) {
  const Reg near = fma(evaluate(kErfNear, x * x), x, x);
  const Reg root = evaluate(kErfFar, min(abs(x), by_precision(x, 4, 6)) - 1);
  const Reg square = root * root;
  return select(abs(x) >= 1, with_sign_of(fma(-square, square, 1), x), near);
}

}  // namespace nybble::kernel::math
