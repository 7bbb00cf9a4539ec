#pragma once

#include <cstdint>

#include "base/error.h"

namespace nybble {

// The divisor is positive in these three.
constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

// For sizes that come from a program or a host.
inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "{} + {} overflows 64 bits", a, b);
  return sum;
}

inline int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "{} * {} overflows 64 bits", a, b);
  return product;
}

// The extent of `count` elements that are `pitch` apart.
inline int64_t dilated(int64_t count, int64_t pitch) {
  return count == 0 ? 0 : checked_add(checked_mul(count - 1, pitch), 1);
}

constexpr uint64_t low_mask(int bits) { return bits >= 64 ? ~0ULL : (1ULL << bits) - 1; }

constexpr int64_t sign_extend(uint64_t value, int bits) {
  return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits);
}

constexpr uint64_t hash_combine(uint64_t seed, uint64_t value) {
  const uint64_t mixed = (seed ^ value) * 0x9e3779b97f4a7c15ULL + 1;
  return mixed ^ (mixed >> 29);
}

}  // namespace nybble
