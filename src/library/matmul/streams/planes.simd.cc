// The streaming kernels that decode a chunk of weights into a few vectors of floats: planes.
#include <algorithm>

#include "library/matmul/streams/stream_loops.h"

NYBBLE_SIMD_BEGIN
namespace {

static_assert(kDepthStep == kChunk);
constexpr int kPieces = 2;
constexpr int kPiecePlanes = kChunk / kPieces / kWidth;

// What the activations make up for.
template <class Format>
float factor_of(const Codes& codes) {
  return Format::kHasFactor ? codes.factor : 1;
}

// A plane of weights with its zero point or bias, in the units of the plane.
template <class Format>
NYBBLE_INLINE Floats offset_plane(Floats plane, Floats slope, Floats bias, const Codes& codes) {
  return multiply_add(plane, slope, bias * (1 / factor_of<Format>(codes)));
}

template <class Format>
struct PlaneStep {
  NYBBLE_INLINE Floats add_product(const std::byte* weights, const Codes& codes,
                                   const float* scales, Floats total) const {
    const Format format(weights, codes);
    return add_planes([&](int p) __attribute__((always_inline)) { return format.plane(p); }, scales,
                      total);
  }

  NYBBLE_INLINE Floats add_sloped_product(const std::byte* weights, const Codes& codes,
                                          const float* scales, const float* slopes,
                                          const float* biases, Floats total) const {
    const Format format(weights, codes);
    const auto plane = [&](int p) __attribute__((always_inline)) {
      const int group = p < kPiecePlanes ? 0 : second_group;
      return offset_plane<Format>(format.plane(p), splat(slopes[group]), splat(biases[group]),
                                  codes);
    };
    return add_planes(plane, scales, total);
  }

  template <class Plane>
  NYBBLE_INLINE Floats add_planes(const Plane& plane, const float* scales, Floats total) const {
    Floats sums[kPieces];
    NYBBLE_UNROLL
    for (int p = 0; p < Format::kPlanes; ++p) {
      Floats& sum = sums[p / kPiecePlanes];
      sum = p % kPiecePlanes == 0 ? plane(p) * activations[p]
                                  : multiply_add(plane(p), activations[p], sum);
    }
    total = multiply_add(sums[0], splat(scales[0]), total);
    return multiply_add(sums[1], splat(scales[second_group]), total);
  }

  Floats activations[Format::kPlanes];
  int32_t byte;
  int32_t first_group;
  int32_t second_group;
};

template <class Format>
void arrange(const RowJob& job) {
  auto* out = reinterpret_cast<PlaneStep<Format>*>(job.out);
  for (int64_t s = 0; s < job.step_count; ++s, ++out) {
    const DepthStep& step = job.steps[s];
    NYBBLE_UNROLL
    for (int p = 0; p < Format::kPlanes; ++p) {
      out->activations[p] =
          load(job.activations + step.first + p * kWidth) * factor_of<Format>(*job.codes);
    }
    out->byte = step.first * Format::kBits / 8;
    out->first_group = step.first_group;
    out->second_group = step.second_group;
  }
}

// One column of each stream. Biases go on the weights if kSloped.
template <class Step, bool kSloped>
NYBBLE_INLINE void multiply_column(const ColumnJob& job, const Codes& codes, int64_t column,
                                   const float* const* scales, int64_t first_scale) {
  const std::byte* weights[kColumnStreams];
  Floats totals[kColumnStreams] = {};
  NYBBLE_UNROLL
  for (int s = 0; s < kColumnStreams; ++s) weights[s] = job.weights[s] + column * job.column_bytes;
  const auto* step = reinterpret_cast<const Step*>(job.steps);
  for (const Step* const end = step + job.step_count; step < end; ++step) {
    const int64_t byte = step->byte;
    const int64_t group = first_scale + step->first_group;
    NYBBLE_UNROLL
    for (int s = 0; s < kColumnStreams; ++s) {
      __builtin_prefetch(weights[s] + byte + kColumnPrefetch);
      if constexpr (kSloped) {
        const int64_t own = (s * job.columns + column) * job.groups + step->first_group;
        totals[s] = opaque(step->add_sloped_product(weights[s] + byte, codes, scales[s] + group,
                                                    job.slopes + own, job.biases + own, totals[s]));
      } else {
        totals[s] =
            opaque(step->add_product(weights[s] + byte, codes, scales[s] + group, totals[s]));
      }
      keep_order();
    }
  }
  store(job.sums + column * kColumnStreams, sum_lanes_of_four(totals));
}

template <class Step, bool kSloped>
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
      multiply_column<Step, kSloped>(job, codes, first + i, scales, i * job.groups);
    }
  }
}

template <class Format>
void multiply_plane_columns(const ColumnJob& job) {
  if (job.slopes != nullptr) return multiply_columns<PlaneStep<Format>, true>(job);
  multiply_columns<PlaneStep<Format>, false>(job);
}

// The byte to fetch while at `byte` of a line of `bytes`: further on, or in a line of the next
// pass.
NYBBLE_INLINE int64_t byte_to_prefetch(int64_t byte, int64_t bytes, int64_t line_bytes) {
  if (bytes <= kLinePrefetch) return byte + 2 * kLineStreams * line_bytes;
  const int64_t ahead = byte + kLinePrefetch;
  return ahead < bytes ? ahead : ahead - bytes + kLineStreams * line_bytes;
}

// Adds up one chunk of each line of a job, as weights(plane, line, number of the plane) times
// factor(line, piece).
template <class Format, class Weights, class Factor>
NYBBLE_INLINE void sum_lines(const LineJob& job, const Codes& codes, int64_t column,
                             const Weights& weights, const Factor& factor, Floats* sums) {
  const int64_t byte = column * Format::kBits >> 3;
  const int64_t bytes = job.columns * Format::kBits >> 3;
  const int64_t ahead = byte_to_prefetch(byte, bytes, job.line_bytes) - byte;
  const std::byte* line = job.weights + byte;
  const auto add_line = [&](int64_t i) __attribute__((always_inline)) {
    __builtin_prefetch(line + ahead);
    const Format format(line, codes);
    NYBBLE_UNROLL
    for (int p = 0; p < Format::kPlanes; ++p) {
      sums[p] =
          multiply_add(weights(format.plane(p), i, p), splat(factor(i, p / kPiecePlanes)), sums[p]);
    }
    line += job.line_bytes;
  };
  int64_t i = 0;
  for (; i + 2 <= job.lines; i += 2) {
    add_line(i);
    add_line(i + 1);
  }
  if (i < job.lines) add_line(i);
}

constexpr auto kAsStored = [](Floats plane, int64_t, int)
                               __attribute__((always_inline)) { return plane; };

template <class Format>
void multiply_lines(const LineJob& shared) {
  const LineJob job = shared;  // Stores cannot alias a copy.
  const Codes codes = *job.codes;
  float factors[kLineStreams];
  for (int64_t i = 0; i < job.lines; ++i)
    factors[i] = job.activations[i] * factor_of<Format>(codes);
  const auto factor = [&](int64_t i, int) { return factors[i]; };
  for (int64_t j = 0; j < job.columns; j += kChunk) {
    const int64_t column = std::min(j, job.columns - kChunk);
    Floats sums[Format::kPlanes] = {};
    const auto with_offsets = [&](Floats plane, int64_t, int p) __attribute__((always_inline)) {
      const int64_t first = column + p * kWidth;
      return offset_plane<Format>(plane, load(job.slopes + first), load(job.biases + first), codes);
    };
    if (job.slopes == nullptr) {
      sum_lines<Format>(job, codes, column, kAsStored, factor, sums);
    } else {
      sum_lines<Format>(job, codes, column, with_offsets, factor, sums);
    }
    float decoded[kChunk];
    const std::byte* const stored = job.scales + column * job.scale_bytes;
    __builtin_prefetch(stored + kLinePrefetch);
    const float* const scales = decode_scales(job.scale_type, stored, kChunk, codes, decoded);
    NYBBLE_UNROLL
    for (int p = 0; p < Format::kPlanes; ++p) {
      float* const total = job.totals + j + p * kWidth;
      store(total, multiply_add(sums[p], load(scales + p * kWidth), load(total)));
    }
  }
}

template <class Format>
void multiply_crossed_lines(const CrossedLineJob& shared) {
  static_assert(kCrossedStep == kChunk);
  const CrossedLineJob job = shared;
  const Codes codes = *job.codes;
  const int64_t stride = job.groups + kCrossedStep;
  auto* const factors = reinterpret_cast<float*>(job.scratch);
  const auto* const scales = reinterpret_cast<const float*>(job.scales);
  for (int64_t i = 0; i < job.lines; ++i) {
    const float activation = job.activations[i] * factor_of<Format>(codes);
    for (int64_t g = 0; g < job.groups; g += kWidth)
      store(factors + i * stride + g, activation * load(scales + i * job.groups + g));
  }
  for (int64_t j = 0; j < job.columns; j += kChunk) {
    const int32_t* const groups = job.piece_groups + j / (kChunk / kPieces);
    const float* const pieces[kPieces] = {factors + groups[0], factors + groups[1]};
    const auto factor = [&](int64_t i, int piece) { return pieces[piece][i * stride]; };
    const auto with_offsets = [&](Floats plane, int64_t i, int p) __attribute__((always_inline)) {
      const int64_t number = i * job.groups + groups[p / kPiecePlanes];
      return offset_plane<Format>(plane, splat(job.slopes[number]), splat(job.biases[number]),
                                  codes);
    };
    Floats sums[Format::kPlanes] = {};
    if (job.slopes == nullptr) {
      sum_lines<Format>(job, codes, j, kAsStored, factor, sums);
    } else {
      sum_lines<Format>(job, codes, j, with_offsets, factor, sums);
    }
    NYBBLE_UNROLL
    for (int p = 0; p < Format::kPlanes; ++p) {
      store(job.totals + j + p * kWidth, load(job.totals + j + p * kWidth) + sums[p]);
    }
  }
}

int same_column(int total) { return total; }

template <class Format>
constexpr StreamKernels kKernels{
    .name = "planes",
    .cycles = (Format::kHasFactor || Format::kBits <= 4 ? 2.0 : 1.2) / kWidth,
    .arranged_bytes = sizeof(PlaneStep<Format>),
    .arrange = arrange<Format>,
    .multiply_columns = multiply_plane_columns<Format>,
    .step_columns = kChunk,
    .most_lines = kLineStreams,
    .column_of_total = same_column,
    .multiply_lines = multiply_lines<Format>};

}  // namespace

const StreamKernels* plane_kernels(const WeightFormat& format) {
  static constexpr auto kAll = for_each_format([]<WeightFormat kFormat>() -> const StreamKernels* {
    if constexpr (kFormat.takes(kPlanes)) return &kKernels<Decoder<kFormat>>;
    return nullptr;
  });
  return kAll[row_of(format)];
}

CrossedLineKernel crossed_line_kernel(const WeightFormat& format) {
  static constexpr auto kAll = for_each_format([]<WeightFormat kFormat>() -> CrossedLineKernel {
    if constexpr (kFormat.takes(kCrossedLines)) return multiply_crossed_lines<Decoder<kFormat>>;
    return nullptr;
  });
  return kAll[row_of(format)];
}

RowSizes measure_row(const float* values, int64_t count) {
  // The bits of a magnitude grow as its logarithm does, and those of a NaN are the greatest.
  Vec<int32_t> greatest{};
  Vec<int32_t> counts{};
  Floats logarithms{};
  for (int64_t i = 0; i < count; i += kWidth) {
    const Floats some = i + kWidth <= count ? load(values + i) : load_first(values + i, count - i);
    const Vec<int32_t> bits = as<Vec<int32_t>>(magnitude(some));
    greatest = bits > greatest ? bits : greatest;
    counts -= bits != 0;
    logarithms += convert<float>(bits);
  }
  const float mean = sum_lanes(logarithms) / std::max(sum_lanes(convert<float>(counts)), 1.0F);
  return {as<float>(greatest_lane(greatest)), as<float>(static_cast<uint32_t>(mean))};
}

NYBBLE_SIMD_END
