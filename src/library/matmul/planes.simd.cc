// The streaming kernels that decode a chunk of weights into a few vectors of floats: planes.
#include <algorithm>

#include "library/matmul/stream_loops.h"

NYBBLE_SIMD_BEGIN
namespace {

constexpr int kPieces = 2;
constexpr int kPiecePlanes = kChunk / kPieces / kWidth;

// What the activations make up for.
template <class Format>
float factor_of(const Codes& codes) {
  return Format::kHasFactor ? codes.factor : 1;
}

template <class Format>
struct PlaneStep {
  static constexpr int kBytes = kChunk * Format::kBits / 8;
  static constexpr bool kHasHalves = false;

  template <int, bool>
  NYBBLE_INLINE Floats add_product(const std::byte* weights, const Codes& codes,
                                   const float* scales, Floats total) const {
    const Format format(weights, codes);
    Floats sums[kPieces];
    NYBBLE_UNROLL
    for (int p = 0; p < Format::kPlanes; ++p) {
      Floats& sum = sums[p / kPiecePlanes];
      sum = p % kPiecePlanes == 0 ? format.plane(p) * activations[p]
                                  : multiply_add(format.plane(p), activations[p], sum);
    }
    total = multiply_add(sums[0], splat(scales[0]), total);
    return multiply_add(sums[1], splat(scales[second_group]), total);
  }

  template <int>
  NYBBLE_INLINE Floats add_bias(const float* biases, Floats total) const {
    total = multiply_add(piece_sums[0], splat(biases[0]), total);
    return multiply_add(piece_sums[1], splat(biases[second_group]), total);
  }

  Floats activations[Format::kPlanes];
  // Lane by lane, so that a zero point cancels in each lane before its total grows.
  Floats piece_sums[kPieces];
  int32_t byte;
  int32_t first_group;
  int32_t second_group;
};

template <class Format>
StepCounts arrange(const RowJob& job) {
  auto* out = reinterpret_cast<PlaneStep<Format>*>(job.out);
  for (int64_t s = 0; s < job.step_count; ++s, ++out) {
    const DepthStep& step = job.steps[s];
    Floats sums[kPieces] = {};
    NYBBLE_UNROLL
    for (int p = 0; p < Format::kPlanes; ++p) {
      const Floats plane = load(job.activations + step.first + p * kWidth);
      sums[p / kPiecePlanes] += plane;
      out->activations[p] = plane * factor_of<Format>(*job.codes);
    }
    for (int piece = 0; piece < kPieces; ++piece) out->piece_sums[piece] = sums[piece];
    out->byte = step.first * Format::kBits / 8;
    out->first_group = step.first_group;
    out->second_group = step.groups[1];
  }
  return {job.step_count};
}

// The byte to fetch while at `byte` of a line of `bytes`: further on, or in a line of the next
// pass.
NYBBLE_INLINE int64_t byte_to_prefetch(int64_t byte, int64_t bytes, int64_t line_bytes) {
  if (bytes <= kLinePrefetch) return byte + 2 * kLineStreams * line_bytes;
  const int64_t ahead = byte + kLinePrefetch;
  return ahead < bytes ? ahead : ahead - bytes + kLineStreams * line_bytes;
}

// Adds up one chunk of each line of a job, times factor(line, piece).
template <class Format, class Factor>
NYBBLE_INLINE void sum_lines(const LineJob& job, const Codes& codes, int64_t column,
                             const Factor& factor, Floats* sums) {
  const int64_t byte = column * Format::kBits >> 3;
  const int64_t bytes = job.columns * Format::kBits >> 3;
  const int64_t ahead = byte_to_prefetch(byte, bytes, job.line_bytes) - byte;
  const std::byte* weights = job.weights + byte;
  const auto add_line = [&](int64_t i) __attribute__((always_inline)) {
    __builtin_prefetch(weights + ahead);
    const Format format(weights, codes);
    NYBBLE_UNROLL
    for (int p = 0; p < Format::kPlanes; ++p) {
      sums[p] = multiply_add(format.plane(p), splat(factor(i, p / kPiecePlanes)), sums[p]);
    }
    weights += job.line_bytes;
  };
  int64_t i = 0;
  for (; i + 2 <= job.lines; i += 2) {
    add_line(i);
    add_line(i + 1);
  }
  if (i < job.lines) add_line(i);
}

template <class Format>
void multiply_lines(const LineJob& shared) {
  const LineJob job = shared;  // Stores cannot alias a copy.
  const Codes codes = *job.codes;
  float factors[kLineStreams];
  float activation_sum = 0;
  for (int64_t i = 0; i < job.lines; ++i) {
    factors[i] = job.activations[i] * factor_of<Format>(codes);
    activation_sum += job.activations[i];
  }
  for (int64_t j = 0; j < job.columns; j += kChunk) {
    const int64_t column = std::min(j, job.columns - kChunk);
    Floats sums[Format::kPlanes] = {};
    sum_lines<Format>(job, codes, column, [&](int64_t i, int) { return factors[i]; }, sums);
    float decoded[kChunk];
    const std::byte* const stored = job.scales + column * job.scale_bytes;
    __builtin_prefetch(stored + kLinePrefetch);
    const float* const scales = decode_scales(job.scale_type, stored, kChunk, codes, decoded);
    NYBBLE_UNROLL
    for (int p = 0; p < Format::kPlanes; ++p) {
      float* const total = job.totals + j + p * kWidth;
      Floats sum = multiply_add(sums[p], load(scales + p * kWidth), load(total));
      if (job.biases != nullptr) {
        sum = multiply_add(splat(activation_sum), load(job.biases + column + p * kWidth), sum);
      }
      store(total, sum);
    }
  }
}

template <class Format>
void multiply_crossed_lines(const CrossedLineJob& shared) {
  static_assert(kCrossedStep == kChunk);
  const CrossedLineJob job = shared;
  const Codes codes = *job.codes;
  const int64_t stride = job.groups + kCrossedStep;
  auto* const offsets = reinterpret_cast<float*>(job.scratch);
  float* const factors = offsets + stride;
  const auto* const scales = reinterpret_cast<const float*>(job.scales);
  for (int64_t g = 0; g < job.groups; g += kWidth) {
    Floats offset{};
    for (int64_t i = 0; i < job.lines; ++i) {
      const Floats activation = splat(job.activations[i]);
      const int64_t number = i * job.groups + g;
      store(factors + i * stride + g,
            activation * factor_of<Format>(codes) * load(scales + number));
      if (job.biases != nullptr)
        offset = multiply_add(activation, load(job.biases + number), offset);
    }
    store(offsets + g, offset);
  }
  for (int64_t j = 0; j < job.columns; j += kChunk) {
    const int32_t* const groups = job.piece_groups + j / (kChunk / kPieces);
    const float* const pieces[kPieces] = {factors + groups[0], factors + groups[1]};
    Floats sums[Format::kPlanes];
    NYBBLE_UNROLL
    for (int p = 0; p < Format::kPlanes; ++p) sums[p] = splat(offsets[groups[p / kPiecePlanes]]);
    sum_lines<Format>(
        job, codes, j, [&](int64_t i, int piece) { return pieces[piece][i * stride]; }, sums);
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
    .cycles = (Format::kHasFactor || Format::kBits == 4 ? 2.0 : 1.2) / kWidth,
    .pieces = kPieces,
    .piece_weights = kChunk / kPieces,
    .arranged_bytes = sizeof(PlaneStep<Format>),
    .arrange = arrange<Format>,
    .multiply_columns = multiply_columns<PlaneStep<Format>, kPieces>,
    .step_columns = kChunk,
    .most_lines = kLineStreams,
    .column_of_total = same_column,
    .multiply_lines = multiply_lines<Format>};

}  // namespace

const StreamKernels* plane_kernels(ElementType type) {
  // clang-format off
  switch (type) {
    case ElementType::I8: return &kKernels<WholeIntegers<int8_t>>;
    case ElementType::U8: return &kKernels<WholeIntegers<uint8_t>>;
    case ElementType::F6E2M3FN:
    case ElementType::F6E3M2FN: return &kKernels<SmallFloats<6>>;
    case ElementType::BF16: return &kKernels<BrainFloats>;
    case ElementType::F16: return &kKernels<HalfFloats>;
    default: break;
  }
  // clang-format on
  return bit_width(type) == 8 && codes_of(type).fits_f16 ? &kKernels<SmallFloats<8>> : nullptr;
}

const StreamKernels* table_kernels() { return &kKernels<TableCodes>; }

CrossedLineKernel crossed_line_kernel(ElementType type) {
  // clang-format off
  switch (type) {
    case ElementType::I2: return multiply_crossed_lines<PackedIntegers<2, true>>;
    case ElementType::U2: return multiply_crossed_lines<PackedIntegers<2, false>>;
    case ElementType::I4: return multiply_crossed_lines<PackedIntegers<4, true>>;
    case ElementType::U4: return multiply_crossed_lines<PackedIntegers<4, false>>;
    case ElementType::I8: return multiply_crossed_lines<WholeIntegers<int8_t>>;
    case ElementType::U8: return multiply_crossed_lines<WholeIntegers<uint8_t>>;
    case ElementType::F4E2M1FN: return multiply_crossed_lines<SmallFloats<4>>;
    case ElementType::F6E2M3FN:
    case ElementType::F6E3M2FN: return multiply_crossed_lines<SmallFloats<6>>;
    default: break;
  }
  // clang-format on
  const bool fits = bit_width(type) == 8 && codes_of(type).fits_f16;
  return fits ? multiply_crossed_lines<SmallFloats<8>> : nullptr;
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
