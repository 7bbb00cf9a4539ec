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

Reg erfc(Reg x) {
  const Reg a = min(by_precision(x, 10.5, 27.5), abs(x));
  const Reg u = a / (a + 3);
  const Reg sum = fma(horner(kErfc.coefficients(is_f64(x)), u - 0.375), u, 0.5);
  // Both factors stay normal numbers, so only their product rounds to a subnormal.
  constexpr int kHeadroom = 80;
  const Reg tail =
      scaled_gaussian(a, kHeadroom) * (sum / fma(a, two_to(kHeadroom), two_to(kHeadroom - 1)));
  return select(x < 0, 2 - tail, tail);
}

// Uniform random numbers reach the tail once in 300 times.
Reg erf_inv(Reg x) {
  const Reg rest = fma(-x, x, 1);
  const Reg center = x * evaluate(kErfInvCenter, -2.5 - log_of_normal(rest));
  return x.builder->patch(~(rest > std::exp(-5)), center, [&] {
    const Reg slope = evaluate(kErfInvTail, 8 / unary(Prim::Sqrt, -log(rest)) - 2.5);
    return x * select(rest == 0, kInfinity, slope);
  });
}

}  // namespace nybble::kernel::math
