// What the kernels of kernels.h share. For *.simd.cc files.
#pragma once

#include <algorithm>

#include "library/matmul/operands/chunk_formats.h"
#include "library/matmul/streams/kernels.h"

NYBBLE_SIMD_BEGIN

constexpr int kCacheLine = 64;
// In bytes, within a stream.
constexpr int kColumnPrefetch = 768;
constexpr int kLinePrefetch = 256;

// Keeps the compiler from interleaving streams, for which there are too few registers.
NYBBLE_INLINE void keep_order() { asm volatile("" ::: "memory"); }

template <class Format>
NYBBLE_INLINE const float* decode_scales_as(const std::byte* from, int64_t count,
                                            const Codes& codes, float* out) {
  NYBBLE_PRAGMA(GCC unroll 8)
  for (int64_t i = 0; i < count; i += kWidth) {
    store(out + i, Format(from + i * (Format::kBits / 8), codes).plane(0));
  }
  return out;
}

// Gives at least `count` scales as floats, in `scratch` unless they are floats already.
NYBBLE_INLINE const float* decode_scales(ElementType type, const std::byte* from, int64_t count,
                                         const Codes& codes, float* scratch) {
  if (type == ElementType::F32) return reinterpret_cast<const float*>(from);
  if (type == ElementType::F16) return decode_scales_as<HalfFloats>(from, count, codes, scratch);
  if (type == ElementType::BF16) return decode_scales_as<BrainFloats>(from, count, codes, scratch);
  return decode_scales_as<PowersOfTwo>(from, count, codes, scratch);
}

NYBBLE_SIMD_END
