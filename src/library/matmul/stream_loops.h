// What the kernels of streams.h share. For *.simd.cc files.
#pragma once

#include <algorithm>

#include "library/matmul/chunk_formats.h"
#include "library/matmul/streams.h"

NYBBLE_SIMD_BEGIN

constexpr int kCacheLine = 64;
// In bytes, within a stream.
constexpr int kColumnPrefetch = 768;
constexpr int kLinePrefetch = 256;

// Keeps the compiler from interleaving streams, for which there are too few registers.
NYBBLE_INLINE void keep_order() { asm volatile("" ::: "memory"); }

// Keeps several addresses as one base and a stride. The compiler would hoist each, and spill them.
template <class T>
NYBBLE_INLINE const T* opaque_address(const T* address) {
  asm("" : "+r"(address));
  return address;
}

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

// `Step` is what `arrange` lays out. It adds its products and its biases to a total, and looks for
// their numbers among kWindow.
template <class Step, int kWindow>
void multiply_columns(const ColumnJob& job) {
  const Codes codes = *job.codes;  // Stores cannot alias a copy.
  const auto* const steps = reinterpret_cast<const Step*>(job.steps);
  const Step* const end = steps + job.step_count;
  const int64_t scale_prefetch = std::max<int64_t>(2 * job.scale_bytes, 4 * kCacheLine);
  for (int64_t column = 0; column < job.columns; ++column) {
    const std::byte* weights[kColumnStreams];
    const float* scales[kColumnStreams];
    Floats totals[kColumnStreams] = {};
    NYBBLE_UNROLL
    for (int s = 0; s < kColumnStreams; ++s) {
      weights[s] = job.weights[s] + column * job.column_bytes;
      const std::byte* const stored = job.scales[s] + column * job.scale_bytes;
      NYBBLE_PRAGMA(GCC unroll 1)
      for (int64_t byte = 0; byte < std::min(job.scale_bytes, 4 * job.groups); byte += kCacheLine) {
        __builtin_prefetch(stored + scale_prefetch + byte);
      }
      scales[s] = decode_scales(job.scale_type, stored, job.groups, codes,
                                job.scratch + s * (job.groups + kMostPieces));
    }
    const float* const biases = job.biases == nullptr ? nullptr : job.biases + column * job.groups;
    for (const Step* step = steps; step < end; ++step) {
      const int64_t byte = step->byte;
      const int64_t group = step->first_group;
      NYBBLE_UNROLL
      for (int s = 0; s < kColumnStreams; ++s) {
        NYBBLE_UNROLL
        for (int line = 0; line < Step::kBytes; line += kCacheLine) {
          __builtin_prefetch(weights[s] + byte + line + kColumnPrefetch);
        }
        totals[s] = opaque(step->template add_product<kWindow>(weights[s] + byte, codes,
                                                               scales[s] + group, totals[s]));
        keep_order();
      }
      if (biases == nullptr) continue;
      NYBBLE_UNROLL
      for (int s = 0; s < kColumnStreams; ++s) {
        const float* const own = biases + s * job.columns * job.groups + group;
        totals[s] = step->template add_bias<kWindow>(own, totals[s]);
      }
    }
    store(job.sums + column * kColumnStreams, sum_lanes_of_four(totals));
  }
}

NYBBLE_SIMD_END
