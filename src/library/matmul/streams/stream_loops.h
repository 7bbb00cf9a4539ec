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

// One column of each stream. `Step` is what `arrange` lays out: it adds its products to a total,
// and looks for their numbers among kWindow. Biases go on the weights if kSloped, else on the sums.
template <class Step, int kWindow, bool kSloped>
NYBBLE_INLINE void multiply_column(const ColumnJob& job, const Codes& codes, int64_t column,
                                   const float* const* scales, int64_t first_scale) {
  const std::byte* weights[kColumnStreams];
  Floats totals[kColumnStreams] = {};
  NYBBLE_UNROLL
  for (int s = 0; s < kColumnStreams; ++s) weights[s] = job.weights[s] + column * job.column_bytes;
  const float* const biases = job.biases;
  const auto first_number = [&](int stream) {
    return (stream * job.columns + column) * job.groups;
  };
  const auto take = [&]<bool kIsHalf>(const Step& step) __attribute__((always_inline)) {
    const int64_t byte = step.byte;
    const int64_t group = first_scale + step.first_group;
    NYBBLE_UNROLL
    for (int s = 0; s < kColumnStreams; ++s) {
      NYBBLE_UNROLL
      for (int line = 0; line < Step::kBytes; line += kCacheLine) {
        __builtin_prefetch(weights[s] + byte + line + kColumnPrefetch);
      }
      if constexpr (kSloped) {
        const int64_t own = first_number(s) + step.first_group;
        totals[s] = opaque(step.add_sloped_product(weights[s] + byte, codes, scales[s] + group,
                                                   job.slopes + own, biases + own, totals[s]));
      } else {
        totals[s] = opaque(step.template add_product<kWindow, kIsHalf>(
            weights[s] + byte, codes, scales[s] + group, totals[s]));
      }
      keep_order();
    }
    if constexpr (Step::kOffsetsSums) {
      if (biases == nullptr) return;
      NYBBLE_UNROLL
      for (int s = 0; s < kColumnStreams; ++s) {
        totals[s] =
            step.template add_bias<kWindow>(biases + first_number(s) + step.first_group, totals[s]);
      }
    }
  };
  const auto* step = reinterpret_cast<const Step*>(job.steps);
  for (const Step* const end = step + job.counts.whole; step < end; ++step) {
    take.template operator()<false>(*step);
  }
  if constexpr (Step::kHasHalves) {
    for (int64_t left = job.counts.halves; left > 0; --left)
      take.template operator()<true>(*step++);
  }
  store(job.sums + column * kColumnStreams, sum_lanes_of_four(totals));
}

template <class Step, int kWindow, bool kSloped = false>
void multiply_columns(const ColumnJob& job) {
  const Codes codes = *job.codes;  // Stores cannot alias a copy.
  const int64_t column_bytes = job.scale_stride * job.scale_bytes;
  // Short columns have their scales decoded together.
  const int64_t batch =
      job.scale_stride == job.groups ? std::max<int64_t>(kBatchScales / job.groups, 1) : 1;
  for (int64_t first = 0; first < job.columns; first += batch) {
    const int64_t count = std::min(batch, job.columns - first);
    const float* scales[kColumnStreams];
    NYBBLE_PRAGMA(GCC unroll 1)
    for (int s = 0; s < kColumnStreams; ++s) {
      const std::byte* const stored = job.scales[s] + first * column_bytes;
      for (int64_t byte = 0; byte < batch * job.groups * job.scale_bytes; byte += kCacheLine) {
        __builtin_prefetch(stored + 2 * batch * column_bytes + byte);
      }
      scales[s] = decode_scales(job.scale_type, stored, count * job.groups, codes,
                                job.scratch + s * scale_room(job.groups));
    }
    for (int64_t i = 0; i < count; ++i) {
      multiply_column<Step, kWindow, kSloped>(job, codes, first + i, scales, i * job.groups);
    }
  }
}

NYBBLE_SIMD_END
