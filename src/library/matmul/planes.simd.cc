#include "library/matmul/planes.h"

#include <algorithm>

#include "library/matmul/word_formats.h"

NYBBLE_SIMD_BEGIN
namespace {

template <class Format>
constexpr int kGroupWindow = Format::kInOrder                    ? 1
                             : Format::kBits >= 4 && kWidth <= 8 ? 4
                                                                 : kWidth;

// The scale or bias of each lane.
template <class Format>
NYBBLE_INLINE Floats numbers_of(const float* first_group, Vec<int32_t> groups) {
  if constexpr (kGroupWindow<Format> == 1) return splat(*first_group);
  return look_up_floats<kGroupWindow<Format>>(first_group, groups);
}

// Reads kCount * kWidth numbers, and gives every kCount-th one in each vector.
template <int kCount>
NYBBLE_INLINE void deal(const float* from, Floats* planes) {
  if constexpr (kCount % kWidth == 0) {
    NYBBLE_UNROLL
    for (int p = 0; p < kCount; p += kWidth) {
      NYBBLE_UNROLL
      for (int lane = 0; lane < kWidth; ++lane) planes[p + lane] = load(from + lane * kCount + p);
      transpose(planes + p);
    }
  } else {
    NYBBLE_UNROLL
    for (int p = 0; p < kCount; ++p) planes[p] = load(from + p * kWidth);
    NYBBLE_UNROLL
    for (int round = 1; round < kCount; round *= 2) {
      Floats next[kCount];
      NYBBLE_UNROLL
      for (int p = 0; p < kCount / 2; ++p) {
        next[p] = shuffle<LanesFrom<0, 2>>(planes[2 * p], planes[2 * p + 1]);
        next[kCount / 2 + p] = shuffle<LanesFrom<1, 2>>(planes[2 * p], planes[2 * p + 1]);
      }
      NYBBLE_UNROLL
      for (int p = 0; p < kCount; ++p) planes[p] = next[p];
    }
  }
}

// Puts consecutive numbers in the order of the planes.
template <int kCount, bool kInOrder>
NYBBLE_INLINE void load_planes(const float* from, Floats* planes) {
  if constexpr (kInOrder) {
    NYBBLE_UNROLL
    for (int p = 0; p < kCount; ++p) planes[p] = load(from + p * kWidth);
  } else {
    deal<kCount>(from, planes);
  }
}

template <int kCount, bool kInOrder>
void arrange(const float* activations, int skipped, float unit, float* out) {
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

// One row: the columns share each load of the activations, and the sums stay in registers.
template <class Format>
void multiply_columns_by_row(const ColumnJob& job) {
  constexpr int kCount = Format::kPlanes;
  const Codes& codes = *job.codes;
  Floats totals[kPlaneColumns] = {};
  const float* activations = job.activations;
  const bool has_bias = job.biases[0] != nullptr;
  for (int64_t s = 0; s < job.step_count; ++s, activations += (kCount + 1) * kWidth) {
    const DepthStep step = job.steps[s];
    const auto groups = load(job.lane_groups + s * kWidth);
    __builtin_prefetch(job.scale_prefetch + s * job.scale_prefetch_step);
    const std::byte* weights[kPlaneColumns];
    NYBBLE_UNROLL
    for (int c = 0; c < kPlaneColumns; ++c) {
      weights[c] = job.weights[c] + step.byte;
      __builtin_prefetch(weights[c] + job.weight_prefetch);
    }
    const Format formats[kPlaneColumns] = {
        {weights[0], codes}, {weights[1], codes}, {weights[2], codes}, {weights[3], codes}};
    // The columns advance together: one after the other, their latency cost a fifth of the speed.
    Floats sums[kPlaneColumns];
    NYBBLE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      // All the low nibbles go first, which frees their registers for the high ones.
      const int p = Format::kBits == 4 ? i % 4 * 2 + i / 4 : i;
      const Floats factor = load(activations + p * kWidth);
      NYBBLE_UNROLL
      for (int c = 0; c < kPlaneColumns; ++c) {
        const Floats plane = formats[c].plane(p);
        sums[c] = i == 0 ? plane * factor : multiply_add(plane, factor, sums[c]);
      }
    }
    NYBBLE_UNROLL
    for (int c = 0; c < kPlaneColumns; ++c) {
      const Floats scale = numbers_of<Format>(job.scales[c] + step.first_group, groups);
      totals[c] = multiply_add(sums[c], scale, totals[c]);
    }
    if (!has_bias) continue;
    NYBBLE_UNROLL
    for (int c = 0; c < kPlaneColumns; ++c) {
      const Floats bias = numbers_of<Format>(job.biases[c] + step.first_group, groups);
      totals[c] = multiply_add(load(activations + kCount * kWidth), bias, totals[c]);
    }
  }
  store(job.sums, sum_lanes_of_four(totals));
}

// Several rows: they share the decoded planes, and the sums stay in the cache.
template <class Format>
void multiply_columns(const ColumnJob& job) {
  if (job.rows == 1) return multiply_columns_by_row<Format>(job);
  constexpr int kCount = Format::kPlanes;
  constexpr int kRowFloats = (kCount + 1) * kWidth;
  const int64_t rows = job.rows;
  Floats totals[kMostPlaneRows][kPlaneColumns];
  std::memset(totals, 0, rows * sizeof(totals[0]));
  for (int64_t s = 0; s < job.step_count; ++s) {
    const DepthStep step = job.steps[s];
    const auto groups = load(job.lane_groups + s * kWidth);
    const float* const first_row = job.activations + s * rows * kRowFloats;
    __builtin_prefetch(job.scale_prefetch + s * job.scale_prefetch_step);
    for (int c = 0; c < kPlaneColumns; ++c) {
      const std::byte* weights = job.weights[c] + step.byte;
      __builtin_prefetch(weights + job.weight_prefetch);
      const Format format(weights, *job.codes);
      Floats planes[kCount];
      NYBBLE_UNROLL
      for (int p = 0; p < kCount; ++p) planes[p] = format.plane(p);
      const Floats scale = numbers_of<Format>(job.scales[c] + step.first_group, groups);
      for (int64_t r = 0; r < rows; ++r) {
        const float* activations = first_row + r * kRowFloats;
        Floats sum = planes[0] * load(activations);
        NYBBLE_UNROLL
        for (int p = 1; p < kCount; ++p) {
          sum = multiply_add(planes[p], load(activations + p * kWidth), sum);
        }
        totals[r][c] = multiply_add(sum, scale, totals[r][c]);
      }
      if (job.biases[c] == nullptr) continue;
      const Floats bias = numbers_of<Format>(job.biases[c] + step.first_group, groups);
      for (int64_t r = 0; r < rows; ++r) {
        const Floats sum = load(first_row + r * kRowFloats + kCount * kWidth);
        totals[r][c] = multiply_add(sum, bias, totals[r][c]);
      }
    }
  }
  for (int64_t r = 0; r < rows; ++r) {
    store(job.sums + r * kPlaneColumns, sum_lanes_of_four(totals[r]));
  }
}

template <class Format, bool kOneRow>
void multiply_lines_by(const LineJob& shared) {
  const LineJob job = shared;  // Stores cannot alias a copy.
  const Codes codes = *job.codes;
  const int64_t rows = kOneRow ? 1 : job.rows;
  const int64_t prefetch =
      std::clamp<int64_t>(32 / job.vectors, 2, 8) * kPlaneDepth * job.line_bytes;
  for (int64_t k = 0; k < job.lines; k += kPlaneDepth) {
    const std::byte* lines[kPlaneDepth];
    Floats factors[kOneRow ? 1 : kMostPlaneRows][kPlaneDepth];
    NYBBLE_UNROLL
    for (int i = 0; i < kPlaneDepth; ++i) {
      lines[i] = k + i < job.lines ? job.weights + (k + i) * job.line_bytes : job.zeros;
      for (int64_t r = 0; r < rows; ++r) {
        const float* row = job.activations + r * job.activation_stride;
        factors[r][i] = splat(k + i < job.lines ? row[k + i] * job.unit : 0);
      }
    }
    float* sums = job.sums;
    for (int64_t v = 0; v < job.vectors; ++v) {
      const int64_t byte =
          std::min(v * Format::kPlanes * kWidth * Format::kBits / 8, job.last_byte);
      NYBBLE_UNROLL
      for (const std::byte* line : lines) __builtin_prefetch(line + byte + prefetch);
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
    if (job.biases == nullptr) continue;
    load_planes<kCount, kInOrder>(job.biases + column, numbers);
    for (int64_t r = 0; r < job.rows; ++r) {
      const Floats sum = splat(job.activation_sums[r]);
      NYBBLE_UNROLL
      for (int p = 0; p < kCount; ++p) {
        float* total = job.totals + first + (p * job.rows + r) * kWidth;
        store(total, multiply_add(sum, numbers[p], load(total)));
      }
    }
  }
}

template <class Format>
constexpr PlaneKernels kKernels{kWidth,
                                Format::kPlanes,
                                Format::kInOrder,
                                kGroupWindow<Format>,
                                Format::kHasFactor,
                                Format::kUnit,
                                arrange<Format::kPlanes, Format::kInOrder>,
                                multiply_columns<Format>,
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
