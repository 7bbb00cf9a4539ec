// Shuffles whose pattern is a vector. For *.simd.cc files.
#pragma once

#include "library/simd/vector.h"

NYBBLE_SIMD_BEGIN

// Sixteen bytes, repeated to fill a vector.
NYBBLE_INLINE Vec<uint8_t> load_table(const void* from) {
  const auto table = load_as<Vec<uint8_t, 16>>(from);
#if defined(NYBBLE_AVX512)
  return as<Vec<uint8_t>>(_mm512_broadcast_i32x4(as<__m128i>(table)));
#elif defined(NYBBLE_AVX2)
  return as<Vec<uint8_t>>(_mm256_broadcastsi128_si256(as<__m128i>(table)));
#else
  return table;
#endif
}

#if defined(NYBBLE_AVX512) || defined(NYBBLE_AVX2) || defined(__aarch64__)
constexpr bool kHasByteLookup = true;
#else
constexpr bool kHasByteLookup = false;
#endif

// Each index picks a byte of the sixteen that it lies in, or is 128 for zero.
NYBBLE_INLINE Vec<uint8_t> look_up_bytes(Vec<uint8_t> table, Vec<uint8_t> indices) {
#if defined(NYBBLE_AVX512)
  return as<Vec<uint8_t>>(_mm512_shuffle_epi8(as<__m512i>(table), as<__m512i>(indices)));
#elif defined(NYBBLE_AVX2)
  return as<Vec<uint8_t>>(_mm256_shuffle_epi8(as<__m256i>(table), as<__m256i>(indices)));
#elif defined(__aarch64__)
  return vqtbl1q_u8(table, indices);
#else
  Vec<uint8_t> found{};
  for (int i = 0; i < kVectorBytes; ++i) found[i] = indices[i] < 16 ? table[indices[i]] : 0;
  return found;
#endif
}

// from[indices[lane]], for indices below kWindow. Reads up to a vector.
template <int kWindow>
NYBBLE_INLINE Vec<float> look_up_floats(const float* from, Vec<int32_t> indices) {
#if defined(NYBBLE_AVX512)
  return _mm512_permutexvar_ps(as<__m512i>(indices), load(from));
#elif defined(NYBBLE_AVX2)
  // Shuffles that stay within 128 bits are about twice as fast on AMD.
  if constexpr (kWindow <= 4) {
    return _mm256_permutevar_ps(as<__m256>(load_table(from)), as<__m256i>(indices));
  }
  return _mm256_permutevar8x32_ps(load(from), as<__m256i>(indices));
#else
  return Vec<float>{from[indices[0]], from[indices[1]], from[indices[2]], from[indices[3]]};
#endif
}

NYBBLE_SIMD_END
