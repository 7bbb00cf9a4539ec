// Weights of up to 4 bits as unsigned bytes. For *.simd.cc files.
#pragma once

#include "library/matmul/operands/chunk_formats.h"
#include "library/simd/lookup.h"

NYBBLE_SIMD_BEGIN

using Bytes = Vec<uint8_t>;
using Integers = Vec<int32_t>;

// Byte plane p holds the p-th weight of every byte, unsigned as Codes describes.
template <int kCodeBits, bool kByTable>
struct BytePlanes {
  static constexpr int kBits = kCodeBits;
  static constexpr int kCount = 8 / kBits;

  NYBBLE_INLINE static Words plane(Words words, const Codes& codes, int p) {
    constexpr uint32_t kMask = 0x01010101U * ((1 << kBits) - 1);
    if constexpr (!kByTable) return (words ^ codes.sign_bits) >> p * kBits & kMask;
    const Bytes table = load_table(codes.as_unsigned.data());
    return as<Words>(look_up_bytes(table, as<Bytes>(words >> p * kBits & kMask)));
  }
};

// Floats become integers through a lookup of bytes, which not every instruction set has.
template <WeightFormat kFormat>
constexpr bool kHasBytePlanes =
    kFormat.takes(kLimbs) && (kFormat.coding != Coding::SmallFloat || kHasByteLookup);
template <WeightFormat kFormat>
using BytePlanesOf = BytePlanes<kFormat.bits, kFormat.coding == Coding::SmallFloat>;

NYBBLE_SIMD_END
