// Sums of products of unsigned and signed bytes, four to each 32-bit lane. For *.simd.cc files.
#pragma once

#include "library/simd/vector.h"

NYBBLE_SIMD_BEGIN

// Without VNNI a lane holds two sums of 16 bits, which wrap: the true value of each must fit by the
// time that they are widened, and that of each pair of products at once.
struct ByteSums {
  Vec<uint32_t> lanes;
};

NYBBLE_INLINE ByteSums add_sums(ByteSums a, ByteSums b) {
#if defined(NYBBLE_AVX512)
  return {a.lanes + b.lanes};
#else
  return {as<Vec<uint32_t>>(as<Vec<uint16_t>>(a.lanes) + as<Vec<uint16_t>>(b.lanes))};
#endif
}

NYBBLE_INLINE ByteSums add_products(ByteSums sums, Vec<uint32_t> unsigned_bytes,
                                    Vec<uint32_t> signed_bytes) {
  using Lanes = Vec<uint32_t>;
#if defined(NYBBLE_AVX512)
  return {as<Lanes>(_mm512_dpbusd_epi32(as<__m512i>(sums.lanes), as<__m512i>(unsigned_bytes),
                                        as<__m512i>(signed_bytes)))};
#elif defined(NYBBLE_AVX2)
  const auto pairs = _mm256_maddubs_epi16(as<__m256i>(unsigned_bytes), as<__m256i>(signed_bytes));
  return add_sums(sums, {as<Lanes>(pairs)});
#else
  const auto a = as<Vec<uint16_t>>(unsigned_bytes);
  const auto b = as<Vec<uint16_t>>(signed_bytes);
  const auto high = [](Vec<uint16_t> v) { return as<Vec<uint16_t>>(as<Vec<int16_t>>(v) >> 8); };
  return add_sums(sums, {as<Lanes>((a & 0xff) * high(b << 8) + (a >> 8) * high(b))});
#endif
}

NYBBLE_INLINE Vec<int32_t> widen(ByteSums sums) {
#if defined(NYBBLE_AVX512)
  return as<Vec<int32_t>>(sums.lanes);
#elif defined(NYBBLE_AVX2)
  return as<Vec<int32_t>>(_mm256_madd_epi16(as<__m256i>(sums.lanes), _mm256_set1_epi16(1)));
#else
  return (as<Vec<int32_t>>(sums.lanes << 16) >> 16) + (as<Vec<int32_t>>(sums.lanes) >> 16);
#endif
}

NYBBLE_SIMD_END
