// Real and complex arithmetic that reads the same, and rounds the same, on one number and on a
// vector of them.
#pragma once

#include <cmath>

#include "library/linalg/matrix.h"
#include "library/simd/vector.h"

NYBBLE_SIMD_BEGIN

template <class V>
struct Pair {
  V re;
  V im;
};

// How a T is held: alone, and with one in each lane.
template <class T>
using One = std::conditional_t<kIsComplex<T>, Pair<RealOf<T>>, T>;
template <class T>
using Many = std::conditional_t<kIsComplex<T>, Pair<Vec<RealOf<T>>>, Vec<RealOf<T>>>;

template <class V>
NYBBLE_INLINE V filled(double value) {
  if constexpr (std::is_floating_point_v<V>) {
    return static_cast<V>(value);
  } else {
    return splat(static_cast<LaneOf<V>>(value));
  }
}

template <class Mask>
NYBBLE_INLINE bool any(Mask mask) {
  if constexpr (std::is_same_v<Mask, bool>) {
    return mask;
  } else {
    return sum_lanes(mask) != 0;
  }
}

template <class V>
NYBBLE_INLINE V square_root(V x) {
  if constexpr (std::is_floating_point_v<V>) {
    return std::sqrt(x);
  } else {
    NYBBLE_UNROLL
    for (int i = 0; i < kLanesOf<V>; ++i) x[i] = std::sqrt(x[i]);
    return x;
  }
}

// The same number in every lane of a `model`, unless it has those lanes already.
template <class V, class W>
NYBBLE_INLINE V spread_like(V /*model*/, W x) {
  if constexpr (std::is_same_v<V, W>) {
    return x;
  } else {
    return splat(x);
  }
}
template <class V, class W>
NYBBLE_INLINE Pair<V> spread_like(Pair<V> model, Pair<W> x) {
  return {spread_like(model.re, x.re), spread_like(model.re, x.im)};
}

// c - a b
template <class V>
NYBBLE_INLINE V less_product(V c, V a, V b) {
  if constexpr (std::is_floating_point_v<V> && kHasFusedMultiplyAdd) {
    return std::fma(-a, b, c);
  } else {
    return multiply_add(-a, b, c);
  }
}
template <class V>
NYBBLE_INLINE Pair<V> less_product(Pair<V> c, Pair<V> a, Pair<V> b) {
  return {less_product(less_product(c.re, a.re, b.re), -a.im, b.im),
          less_product(less_product(c.im, a.re, b.im), a.im, b.re)};
}

template <class V>
NYBBLE_INLINE V real_part(V x) {
  return x;
}
template <class V>
NYBBLE_INLINE V real_part(Pair<V> x) {
  return x.re;
}

template <class V>
NYBBLE_INLINE void set_real(V& x, V value) {
  x = value;
}
template <class V>
NYBBLE_INLINE void set_real(Pair<V>& x, V value) {
  x = {value, V{}};
}

template <class V>
NYBBLE_INLINE V conjugate_if(bool /*wanted*/, V x) {
  return x;
}
template <class V>
NYBBLE_INLINE Pair<V> conjugate_if(bool wanted, Pair<V> x) {
  return {x.re, wanted ? -x.im : x.im};
}

// Of a complex number, the sum of those of its parts, by which LAPACK picks pivots.
template <class V>
NYBBLE_INLINE V magnitude(V x) {
  return x > -x ? x : -x;
}
template <class V>
NYBBLE_INLINE V magnitude(Pair<V> x) {
  return magnitude(x.re) + magnitude(x.im);
}

template <class V>
NYBBLE_INLINE V scaled(V x, V factor) {
  return x * factor;
}
template <class V>
NYBBLE_INLINE Pair<V> scaled(Pair<V> x, V factor) {
  return {x.re * factor, x.im * factor};
}

template <class Mask, class V>
NYBBLE_INLINE V chosen(Mask mask, V a, V b) {
  return mask ? a : b;
}
template <class Mask, class V>
NYBBLE_INLINE Pair<V> chosen(Mask mask, Pair<V> a, Pair<V> b) {
  return {chosen(mask, a.re, b.re), chosen(mask, a.im, b.im)};
}

template <class V>
NYBBLE_INLINE V quotient(V a, V b) {
  return a / b;
}
// The divisor is scaled first, so that its square stays in range.
template <class V>
NYBBLE_INLINE Pair<V> quotient(Pair<V> a, Pair<V> b) {
  const V size = chosen(magnitude(b.re) > magnitude(b.im), magnitude(b.re), magnitude(b.im));
  const Pair<V> unit{b.re / size, b.im / size};
  const V divisor = unit.re * b.re + unit.im * b.im;
  return {(a.re * unit.re + a.im * unit.im) / divisor, (a.im * unit.re - a.re * unit.im) / divisor};
}

NYBBLE_SIMD_END
