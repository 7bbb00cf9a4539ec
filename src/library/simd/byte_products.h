// Sums of products of unsigned and signed bytes, four to each 32-bit lane. For *.simd.cc files.
#pragma once

#include "library/simd/vector.h"

NYBBLE_SIMD_BEGIN

// The sum of two products in each lane of 16 bits, which must fit it. Unsigned bytes are below 128.
NYBBLE_INLINE Vec<uint16_t> pair_products(Vec<uint32_t> unsigned_bytes,
                                          Vec<uint32_t> signed_bytes) {
  using Pairs = Vec<uint16_t>;
#if defined(NYBBLE_AVX512)
  return as<Pairs>(_mm512_maddubs_epi16(as<__m512i>(unsigned_bytes), as<__m512i>(signed_bytes)));
#elif defined(NYBBLE_AVX2)
  return as<Pairs>(_mm256_maddubs_epi16(as<__m256i>(unsigned_bytes), as<__m256i>(signed_bytes)));
#elif defined(__aarch64__)
  const auto a = as<int8x16_t>(unsigned_bytes);
  const auto b = as<int8x16_t>(signed_bytes);
  return as<Pairs>(vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
#else
  const auto a = as<Pairs>(unsigned_bytes);
  const auto b = as<Pairs>(signed_bytes);
  const auto high = [](Pairs v) { return as<Pairs>(as<Vec<int16_t>>(v) >> 8); };
  return (a & 0xff) * high(b << 8) + (a >> 8) * high(b);
#endif
}

// The signed halves of each lane, shifted left by these amounts, and added.
template <int kLowShift, int kHighShift>
NYBBLE_INLINE Vec<int32_t> add_halves(Vec<uint32_t> halves) {
  [[maybe_unused]] constexpr int kFactors = 1 << kLowShift | 1 << (16 + kHighShift);
#if defined(NYBBLE_AVX512)
  return as<Vec<int32_t>>(_mm512_madd_epi16(as<__m512i>(halves), _mm512_set1_epi32(kFactors)));
#elif defined(NYBBLE_AVX2)
  return as<Vec<int32_t>>(_mm256_madd_epi16(as<__m256i>(halves), _mm256_set1_epi32(kFactors)));
#elif defined(__x86_64__)
  return as<Vec<int32_t>>(_mm_madd_epi16(as<__m128i>(halves), _mm_set1_epi32(kFactors)));
#else
  return (as<Vec<int32_t>>(halves << 16) >> 16) * (1 << kLowShift) +
         (as<Vec<int32_t>>(halves) >> 16) * (1 << kHighShift);
#endif
}

// Whether one instruction adds the four products of a lane.
#if defined(NYBBLE_VNNI) || defined(NYBBLE_DOT)
constexpr bool kHasByteDots = true;
#else
constexpr bool kHasByteDots = false;
#endif

// Whether that takes the first of its bytes as signed, like the second.
#if defined(NYBBLE_DOT)
constexpr bool kDotsAreSigned = true;
#else
constexpr bool kDotsAreSigned = false;
#endif

// Without it a lane holds two sums of 16 bits, which wrap: the true value of each must fit by the
// time that they are widened.
struct ByteSums {
  Vec<uint32_t> lanes;
};

NYBBLE_INLINE ByteSums add_products(ByteSums sums, Vec<uint32_t> bytes,
                                    Vec<uint32_t> signed_bytes) {
  using Lanes = Vec<uint32_t>;
#if defined(NYBBLE_VNNI)
  return {as<Lanes>(
      _mm512_dpbusd_epi32(as<__m512i>(sums.lanes), as<__m512i>(bytes), as<__m512i>(signed_bytes)))};
#elif defined(NYBBLE_DOT)
  return {as<Lanes>(
      vdotq_s32(as<int32x4_t>(sums.lanes), as<int8x16_t>(bytes), as<int8x16_t>(signed_bytes)))};
#else
  return {as<Lanes>(as<Vec<uint16_t>>(sums.lanes) + pair_products(bytes, signed_bytes))};
#endif
}

// The sum of the two products of each lane's signed halves.
NYBBLE_INLINE Vec<uint32_t> half_products(Vec<uint32_t> a, Vec<uint32_t> b) {
  using Lanes = Vec<uint32_t>;
#if defined(NYBBLE_AVX512)
  return as<Lanes>(_mm512_madd_epi16(as<__m512i>(a), as<__m512i>(b)));
#elif defined(NYBBLE_AVX2)
  return as<Lanes>(_mm256_madd_epi16(as<__m256i>(a), as<__m256i>(b)));
#elif defined(__x86_64__)
  return as<Lanes>(_mm_madd_epi16(as<__m128i>(a), as<__m128i>(b)));
#else
  const auto high = [](Lanes v) { return as<Lanes>(as<Vec<int32_t>>(v) >> 16); };
  return high(a << 16) * high(b << 16) + high(a) * high(b);
#endif
}

// Adds to each lane the four products of its bytes, whatever their size.
NYBBLE_INLINE Vec<uint32_t> add_exact_byte_products(Vec<uint32_t> sums, Vec<uint32_t> bytes,
                                                    Vec<uint32_t> signed_bytes) {
  if constexpr (kHasByteDots) return add_products({sums}, bytes, signed_bytes).lanes;
  using Lanes = Vec<uint32_t>;
  const auto a = as<Vec<uint16_t>>(bytes);
  const auto b = as<Vec<uint16_t>>(signed_bytes);
  return sums + half_products(as<Lanes>(a & 0xff), as<Lanes>(as<Vec<int16_t>>(b << 8) >> 8)) +
         half_products(as<Lanes>(a >> 8), as<Lanes>(as<Vec<int16_t>>(b) >> 8));
}

// The sums, shifted left.
template <int kShift = 0>
NYBBLE_INLINE Vec<int32_t> widen(ByteSums sums) {
  if constexpr (kHasByteDots) return as<Vec<int32_t>>(sums.lanes << kShift);
  return add_halves<kShift, kShift>(sums.lanes);
}

NYBBLE_SIMD_END
