#include "library/matmul/planes.h"

#include <algorithm>

#include "library/matmul/plane_order.h"

NYBBLE_SIMD_BEGIN
namespace {

template <class Format>
constexpr bool kIsSubnormal = requires { Format::plane_unit(0); };

template <class Format>
constexpr float plane_unit(int p) {
  if constexpr (kIsSubnormal<Format>) return Format::plane_unit(p);
  return 1;
}

template <class Format>
NYBBLE_INLINE Floats restored(Floats sum, Floats activation_sum, const Codes& codes) {
  if constexpr (kIsSubnormal<Format>) return Format::restore(sum, activation_sum, codes);
  return sum;
}

template <class Format>
void arrange(const float* activations, int skipped, float unit, const Codes&, float* out) {
  constexpr int kCount = Format::kPlanes;
  Floats planes[kCount];
  load_planes<kCount, Format::kInOrder>(activations, planes);
  const auto is_kept = lane_numbers<int32_t>() * kCount >= skipped;
  Floats sum{};
  NYBBLE_UNROLL
  for (int p = 0; p < kCount; ++p) {
    const Floats plane = is_kept ? planes[p] : Floats{};
    sum += plane;
    store(out + p * kWidth, plane * (unit * plane_unit<Format>(p)));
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
    Floats sums[kPlaneColumns] = {};
    NYBBLE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      // All the low nibbles go first, which frees their registers for the high ones.
      const int p = Format::kBits == 4 && !kIsSubnormal<Format> ? i % 4 * 2 + i / 4 : i;
      const Floats factor = load(row + p * kWidth);
      NYBBLE_UNROLL
      for (int c = 0; c < kPlaneColumns; ++c) {
        const Floats plane = formats[c].plane(p);
        sums[c] = multiply_add(plane, factor, sums[c]);
      }
    }
    NYBBLE_UNROLL
    for (int c = 0; c < kPlaneColumns; ++c) {
      const Floats sum = restored<Format>(sums[c], load(row + kCount * kWidth), codes);
      totals[c] = multiply_add(sum, scales(c), totals[c]);
    }
  }

  // The rows share the decoded planes.
  NYBBLE_INLINE static void many_rows(const std::byte* weights, const Codes& codes,
                                      const float* row, int64_t rows, Floats scale, Floats* total) {
    const Format format(weights, codes);
    Floats planes[kCount];
    NYBBLE_UNROLL
    for (int p = 0; p < kCount; ++p) planes[p] = format.plane(p);
    for (; rows > 0; --rows, row += kVectors * kWidth, total += kPlaneColumns) {
      Floats sum{};
      NYBBLE_UNROLL
      for (int p = 0; p < kCount; ++p) sum = multiply_add(planes[p], load(row + p * kWidth), sum);
      *total =
          multiply_add(restored<Format>(sum, load(row + kCount * kWidth), codes), scale, *total);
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

template <class Format>
void finish_group(const GroupJob& shared) {
  constexpr int kCount = Format::kPlanes;
  constexpr bool kInOrder = Format::kInOrder;
  const GroupJob job = shared;
  for (int64_t v = 0; v < job.vectors; ++v) {
    const int64_t column = std::min(v * kCount * kWidth, job.last_column);
    const int64_t first = v * kCount * job.rows * kWidth;
    Floats numbers[kCount];
    load_planes<kCount, kInOrder>(job.scales + column, numbers);
    for (int64_t r = 0; r < job.rows; ++r) {
      const Floats activation_sum = splat(job.activation_sums[r]);
      NYBBLE_UNROLL
      for (int p = 0; p < kCount; ++p) {
        const int64_t i = first + (p * job.rows + r) * kWidth;
        const Floats sum = restored<Format>(load(job.sums + i) * plane_unit<Format>(p),
                                            activation_sum, *job.codes);
        store(job.totals + i, multiply_add(sum, numbers[p], load(job.totals + i)));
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
                                arrange<Format>,
                                multiply_columns<Format, FloatStep<Format>>,
                                multiply_lines<Format>,
                                finish_group<Format>};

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

const PlaneKernels* subnormal_kernels([[maybe_unused]] ElementType type) {
#if defined(NYBBLE_AVX2)
  if (type == ElementType::F4E2M1FN) return &kKernels<SubnormalWords<4, true>>;
  if (bit_width(type) == 4) return &kKernels<SubnormalWords<4, false>>;
  if (bit_width(type) == 2) return &kKernels<SubnormalWords<2, false>>;
#endif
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
