// How activations become bytes. For *.simd.cc files.
//
// A block of activations becomes integers with one step, and each byte of those, a limb, meets the
// weights on its own. Three limbs hold 24 bits, and one is the 8-bit setting. The sums are exact.
// Where a block's outlier leaves its neighbours too few bits, what is left of them is taken again.
#pragma once

#include "library/matmul/operands/byte_planes.h"

NYBBLE_SIMD_BEGIN

// Rounds to multiples of a step. That of 24 bits is a power of two, which keeps round numbers
// exact.
template <int kBits>
struct Rounding {
  // Rows that get here have an element above 2^-60, beside which 2^-100 is nothing.
  NYBBLE_INLINE explicit Rounding(Floats greatest)
      : step(step_for(maximum(greatest, splat(0x1p-100F)))), inverse(1 / step) {}

  NYBBLE_INLINE static Floats step_for(Floats greatest) {
    if constexpr (kBits < 24) return greatest / static_cast<float>((1 << (kBits - 1)) - 1);
    // The margin leaves room for the top limb to be rounded up.
    return as<Floats>(as<Words>(greatest * 1.005F) & 0x7f800000) * 0x1p-22F;
  }

  // Leaves the remainder in `value`.
  NYBBLE_INLINE Integers take(Floats& value) const {
    const Floats half = as<Floats>((as<Words>(value) & 0x80000000) | as<Words>(splat(0.5F)));
    const Integers taken = convert<int32_t>(value * inverse + half);
    value -= convert<float>(taken) * step;
    return taken;
  }

  Floats step;
  Floats inverse;
};

// Limb `l`, from -128 to 127.
NYBBLE_INLINE Integers limb_of(Integers whole, int l) {
  return ((whole + 0x808080) >> 8 * l & 0xff) - 128;
}

NYBBLE_SIMD_END
