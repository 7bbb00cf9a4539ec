#include "library/matmul/planes.h"

#include <algorithm>

#include "library/matmul/plane_order.h"

NYBBLE_SIMD_BEGIN
namespace {

template <int kCount, bool kInOrder>
void arrange(const float* activations, int skipped, float unit, const Codes&, float* out) {
  Floats planes[kCount];
  load_planes<kCount, kInOrder>(activations, planes);
  const auto is_kept = lane_numbers<int32_t>() * kCount >= skipped;
  Floats sum{};
  NYBBLE_UNROLL
  for (int p = 0; p < kCount; ++p) {
    const Floats plane = is_kept ? planes[p] : Floats{};
    sum += plane;
    store(out + p * kWidth, plane * unit);
  }
  store(out + kCount * kWidth, sum);
}

template <class Format>
struct FloatStep {
  static constexpr int kCount = Format::kPlanes;
  static constexpr int kVectors = kCount + 1;

  // The columns advance together: one after the other, their latency cost a fifth of the speed.
  template <class Scales>
  NYBBLE_INLINE static void one_row(const std::byte* const* weights, const Codes& codes,
                                    const float* row, const Scales& scales, Floats* totals) {
    const Format formats[kPlaneColumns] = {
        {weights[0], codes}, {weights[1], codes}, {weights[2], codes}, {weights[3], codes}};
    Floats sums[kPlaneColumns];
    NYBBLE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      // All the low nibbles go first, which frees their registers for the high ones.
      const int p = Format::kBits == 4 ? i % 4 * 2 + i / 4 : i;
      const Floats factor = load(row + p * kWidth);
      NYBBLE_UNROLL
      for (int c = 0; c < kPlaneColumns; ++c) {
        const Floats plane = formats[c].plane(p);
        sums[c] = i == 0 ? plane * factor : multiply_add(plane, factor, sums[c]);
      }
    }
    NYBBLE_UNROLL
    for (int c = 0; c < kPlaneColumns; ++c) totals[c] = multiply_add(sums[c], scales(c), totals[c]);
  }

  // The rows share the decoded planes.
  NYBBLE_INLINE static void many_rows(const std::byte* weights, const Codes& codes,
                                      const float* row, int64_t rows, Floats scale, Floats* total) {
    const Format format(weights, codes);
    Floats planes[kCount];
    NYBBLE_UNROLL
    for (int p = 0; p < kCount; ++p) planes[p] = format.plane(p);
    for (; rows > 0; --rows, row += kVectors * kWidth, total += kPlaneColumns) {
      Floats sum = planes[0] * load(row);
      NYBBLE_UNROLL
      for (int p = 1; p < kCount; ++p) sum = multiply_add(planes[p], load(row + p * kWidth), sum);
      *total = multiply_add(sum, scale, *total);
    }
  }
};

template <class Format, bool kOneRow>
void multiply_lines_by(const LineJob& shared) {
  const LineJob job = shared;  // Stores cannot alias a copy.
  const Codes codes = *job.codes;
  const int64_t rows = kOneRow ? 1 : job.rows;
  for (int64_t k = 0; k < job.lines; k += kPlaneDepth) {
    const FourLines four(job, k);
    const auto& lines = four.lines;
    Floats factors[kOneRow ? 1 : kMostPlaneRows][kPlaneDepth];
    NYBBLE_UNROLL
    for (int i = 0; i < kPlaneDepth; ++i) {
      for (int64_t r = 0; r < rows; ++r) {
        const float* row = job.activations + r * job.activation_stride;
        factors[r][i] = splat(k + i < job.lines ? row[k + i] * job.unit : 0);
      }
    }
    float* sums = job.sums;
    for (int64_t v = 0; v < job.vectors; ++v) {
      const int64_t byte =
          std::min(v * Format::kPlanes * kWidth * Format::kBits / 8, job.last_byte);
      four.prefetch(byte);
      const Format formats[kPlaneDepth] = {{lines[0] + byte, codes},
                                           {lines[1] + byte, codes},
                                           {lines[2] + byte, codes},
                                           {lines[3] + byte, codes}};
      NYBBLE_UNROLL
      for (int p = 0; p < Format::kPlanes; ++p) {
        Floats planes[kPlaneDepth];
        NYBBLE_UNROLL
        for (int i = 0; i < kPlaneDepth; ++i) planes[i] = formats[i].plane(p);
        for (int64_t r = 0; r < rows; ++r, sums += kWidth) {
          Floats sum = load(sums);
          NYBBLE_UNROLL
          for (int i = 0; i < kPlaneDepth; ++i) sum = multiply_add(planes[i], factors[r][i], sum);
          store(sums, sum);
        }
      }
    }
  }
}

template <class Format>
void multiply_lines(const LineJob& job) {
  (job.rows == 1 ? multiply_lines_by<Format, true> : multiply_lines_by<Format, false>)(job);
}

template <int kCount, bool kInOrder>
void finish_group(const GroupJob& shared) {
  const GroupJob job = shared;
  for (int64_t v = 0; v < job.vectors; ++v) {
    const int64_t column = std::min(v * kCount * kWidth, job.last_column);
    const int64_t first = v * kCount * job.rows * kWidth;
    Floats numbers[kCount];
    load_planes<kCount, kInOrder>(job.scales + column, numbers);
    for (int64_t r = 0; r < job.rows; ++r) {
      NYBBLE_UNROLL
      for (int p = 0; p < kCount; ++p) {
        const int64_t i = first + (p * job.rows + r) * kWidth;
        store(job.totals + i, multiply_add(load(job.sums + i), numbers[p], load(job.totals + i)));
        store(job.sums + i, Floats{});
      }
    }
    if (job.biases != nullptr) add_biases<kCount, kInOrder>(job, column, first);
  }
}

template <class Format>
constexpr PlaneKernels kKernels{kWidth,
                                Format::kPlanes,
                                Format::kInOrder,
                                kGroupWindow<Format>,
                                Format::kHasFactor,
                                Format::kUnit,
                                FloatStep<Format>::kVectors,
                                arrange<Format::kPlanes, Format::kInOrder>,
                                multiply_columns<Format, FloatStep<Format>>,
                                multiply_lines<Format>,
                                finish_group<Format::kPlanes, Format::kInOrder>};

}  // namespace

const PlaneKernels* plane_kernels(ElementType type) {
  // clang-format off
  switch (type) {
    case ElementType::I1: return &kKernels<TinyWords<1, true>>;
    case ElementType::U1: return &kKernels<TinyWords<1, false>>;
    case ElementType::I2: return &kKernels<TinyWords<2, true>>;
    case ElementType::U2: return &kKernels<TinyWords<2, false>>;
    case ElementType::I4: return &kKernels<FourBitWords<Nibbles::Signed>>;
    case ElementType::U4: return &kKernels<FourBitWords<Nibbles::Unsigned>>;
    case ElementType::I8: return &kKernels<ByteWords<true>>;
    case ElementType::U8: return &kKernels<ByteWords<false>>;
    case ElementType::F6E2M3FN:
    case ElementType::F6E3M2FN: return &kKernels<SmallFloats<6>>;
    case ElementType::BF16: return &kKernels<BrainFloats>;
    case ElementType::F16: return &kKernels<HalfFloats>;
    default: break;
  }
  // clang-format on
  if (bit_width(type) == 8 && codes_of(type).fits_f16) return &kKernels<SmallFloats<8>>;
  if constexpr (kHasByteLookup) {
    if (type == ElementType::F4E2M1FN) return &kKernels<FourBitWords<Nibbles::Table>>;
  }
  return nullptr;
}

uint32_t greatest_magnitude(const float* values, int64_t count) {
  Vec<int32_t> greatest{};
  for (int64_t i = 0; i < count; i += kWidth) {
    const Floats some = i + kWidth <= count ? load(values + i) : load_first(values + i, count - i);
    const Vec<int32_t> magnitudes = as<Vec<int32_t>>(some) & 0x7fffffff;
    greatest = magnitudes > greatest ? magnitudes : greatest;
  }
  int32_t result = 0;
  for (int lane = 0; lane < kWidth; ++lane) result = std::max<int32_t>(result, +greatest[lane]);
  return result;
}

NYBBLE_SIMD_END
