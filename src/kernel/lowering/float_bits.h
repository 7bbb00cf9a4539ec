// The layout of F32 and F64 registers, for lowerings that serve both.
#pragma once

#include <bit>
#include <cmath>
#include <limits>

#include "kernel/code/reg_ops.h"

namespace nybble::kernel {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

inline bool is_f64(Reg x) { return x.type() == Type::F64; }
inline int mantissa_bits(Reg x) { return is_f64(x) ? 52 : 23; }
inline int exponent_bias(Reg x) { return is_f64(x) ? 1023 : 127; }
inline double by_precision(Reg x, double f32, double f64) { return is_f64(x) ? f64 : f32; }

inline double two_to(int exponent) { return std::ldexp(1.0, exponent); }
inline double least_normal(Reg x) { return two_to(1 - exponent_bias(x)); }

// The bits of `value` in the type of `model`.
inline int64_t bits_like(Reg model, double value) {
  return is_f64(model) ? std::bit_cast<int64_t>(value)
                       : std::bit_cast<int32_t>(static_cast<float>(value));
}

inline std::optional<double> constant_number(Reg x) {
  const std::optional<uint64_t> bits = x.constant_bits();
  if (!bits) return std::nullopt;
  if (is_f64(x)) return std::bit_cast<double>(*bits);
  return std::bit_cast<float>(static_cast<uint32_t>(*bits));
}

inline Reg unary(Prim prim, Reg x) { return x.builder->emit(prim, x.type(), x); }
inline Reg is_nan(Reg x) { return comparison(Prim::NotEqual, x, x); }
inline Reg sign_of(Reg x) { return as_integer(x) & sign_bit_like(x); }
// For a magnitude whose sign bit is clear.
inline Reg with_sign_of(Reg magnitude, Reg x) {
  return as_float(as_integer(magnitude) | sign_of(x));
}
// Keeps a NaN.
inline Reg clamp(Reg x, double low, double high) { return max(low, min(high, x)); }

}  // namespace nybble::kernel
