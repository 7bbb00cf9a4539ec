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

// Gives pick(planes) for the BytePlanes of a type, or null if it has none.
template <class Pick>
auto pick_byte_planes(ElementType type, Pick pick) -> decltype(pick(BytePlanes<4, false>())) {
  if constexpr (kHasByteLookup) {
    if (type == ElementType::F4E2M1FN) return pick(BytePlanes<4, true>());
  }
  if (!is_integer(type)) return nullptr;
  if (bit_width(type) == 4) return pick(BytePlanes<4, false>());
  if (bit_width(type) == 2) return pick(BytePlanes<2, false>());
  return bit_width(type) == 1 ? pick(BytePlanes<1, false>()) : nullptr;
}

NYBBLE_SIMD_END
