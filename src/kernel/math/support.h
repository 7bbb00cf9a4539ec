// What the math functions share.
#pragma once

#include <numbers>

#include "kernel/lowering/float_bits.h"
#include "kernel/math/polynomial.h"

namespace nybble::kernel::math {

// A number in about twice the precision: high + low.
struct Extended {
  Reg high;
  Reg low;
};

// Estrin's scheme. These functions are bound by the length of their chains of dependent
// instructions, and Horner's rule ran up to a third slower.
inline Reg estrin(std::span<const double> coefficients, Reg x) {
  if (coefficients.size() == 1) return constant_like(x, coefficients[0]);
  const size_t half = std::bit_ceil(coefficients.size()) / 2;
  Reg power = x;
  for (size_t degree = 1; degree < half; degree *= 2) power = power * power;
  return fma(estrin(coefficients.subspan(half), x), power, estrin(coefficients.first(half), x));
}

// The constant term joins last, so that only one rounding is as large as the result.
inline Reg evaluate(const Polynomial& polynomial, Reg x) {
  const std::span<const double> coefficients = polynomial.coefficients(is_f64(x));
  return fma(estrin(coefficients.subspan(1), x), x, coefficients[0]);
}

// For a function so long that its loop runs in stages, and is bound by the number of instructions.
inline Reg horner(std::span<const double> coefficients, Reg x) {
  Reg sum = constant_like(x, coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = fma(sum, x, coefficients[i]);
  return sum;
}

// What rounding ln 2 to the type of x leaves out.
inline double ln2_low(Reg x) {
  return by_precision(x, -1.904654299957768e-09, 2.3190468138462996e-17);
}

struct Rounded {
  Reg value;
  Reg bits;  // The low bits hold the integer value + offset.
};

// Rounds x * factor to an integer by adding a number so large that no fraction is left.
inline Rounded round_product(Reg x, double factor, int offset = 0) {
  const double shifter = 1.5 * two_to(mantissa_bits(x)) + offset;
  const Reg shifted = fma(x, factor, shifter);
  return {shifted - shifter, as_integer(shifted)};
}

// Runs a function of the C library on each lane. Slow: for rare cases only.
inline Reg call_library(LaneFunction function, Reg a, Reg b) {
  const auto as = [](Reg x, Type type) { return x.type() == type ? x : convert(x, type); };
  return as(a.builder->call(function, as(a, Type::F64), as(b, Type::F64)), a.type());
}

// The logarithm of a positive number that is finite and not subnormal.
Reg log_of_normal(Reg x);
// exp(x.high + x.low), where x.low is at most a few ULP of x.high.
Reg exp_extended(Extended x);
// exp(-x^2) times 2^exponent, where that is a normal number.
Reg scaled_gaussian(Reg x, int exponent);
// The logarithm of a positive finite number, with about ten more bits than its type has.
Extended log_extended(Reg x);

}  // namespace nybble::kernel::math
