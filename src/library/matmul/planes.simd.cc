#include "library/matmul/planes.h"

#include <algorithm>

#include "library/simd/lookup.h"

NYBBLE_SIMD_BEGIN
namespace {

using Floats = Vec<float>;
using Words = Vec<uint32_t>;
using Bytes = Vec<uint8_t>;
constexpr int kWidth = kLanes<float>;

NYBBLE_INLINE Floats to_floats(Words words) { return convert<float>(as<Vec<int32_t>>(words)); }

// Byte `index` of each word, moved to `place`, with zeros around it.
NYBBLE_INLINE Words isolate_byte(Words words, int index, int place) {
  if (index == place) return words & (0xffU << 8 * place);
  if (index == 0 && place == 3) return words << 24;
  if (index == 3 && place == 0) return words >> 24;
  if constexpr (kHasByteLookup) {
    const Words source = lane_numbers<uint32_t>() % 4 * 4 + index;
    const Words pattern = source << 8 * place | (0x80808080U & ~(0xffU << 8 * place));
    return as<Words>(look_up_bytes(as<Bytes>(words), as<Bytes>(pattern)));
  }
  return (words >> 8 * index & 0xff) << 8 * place;
}

// A format is made from a vector of words, and gives its planes.
template <bool kSigned>
struct ByteFormat {
  static constexpr int kBits = 8;
  static constexpr float kUnit = kSigned ? 0x1p-24F : 1;
  Words words;

  NYBBLE_INLINE static ByteFormat split(Words words, const CodeTable&) { return {words}; }
  NYBBLE_INLINE Floats plane(int p) const {
    return to_floats(isolate_byte(words, p, kSigned ? 3 : 0));
  }
};

enum class Nibbles { Signed, Unsigned, Table };

// The low and the high nibbles first become bytes.
template <Nibbles kKind>
struct NibbleFormat {
  static constexpr int kBits = 4;
  static constexpr float kUnit = kKind == Nibbles::Signed  ? 0x1p-28F
                                 : kKind == Nibbles::Table ? 0x1p-25F
                                                           : 0x1p-24F;
  Words halves[2];

  NYBBLE_INLINE static NibbleFormat split(Words words, const CodeTable& table) {
    if constexpr (kKind == Nibbles::Signed) return {{words << 4 & 0xf0f0f0f0, words & 0xf0f0f0f0}};
    NibbleFormat format{{words & 0x0f0f0f0f, words >> 4 & 0x0f0f0f0f}};
    if constexpr (kKind == Nibbles::Table) {
      const Bytes doubled = load_table(table.doubled.data());
      format.halves[0] = as<Words>(look_up_bytes(doubled, as<Bytes>(format.halves[0])));
      format.halves[1] = as<Words>(look_up_bytes(doubled, as<Bytes>(format.halves[1])));
    }
    return format;
  }
  NYBBLE_INLINE Floats plane(int p) const {
    return to_floats(isolate_byte(halves[p % 2], p / 2, 3));
  }
};

#if defined(NYBBLE_AVX512) || defined(NYBBLE_AVX2)
// The shuffle looks only at the low bits of each word, so the table repeats to fill them.
template <int kCodeBits>
struct TableFormat {
  static constexpr int kBits = kCodeBits;
  static constexpr float kUnit = 1;
  Words words;
  const float* values;

  NYBBLE_INLINE static TableFormat split(Words words, const CodeTable& table) {
    return {words, table.values.data()};
  }
  NYBBLE_INLINE Floats plane(int p) const {
    return look_up_floats<1 << kBits>(values, as<Vec<int32_t>>(words >> p * kBits));
  }
};
template <int kBits, bool>
using TinyFormat = TableFormat<kBits>;
#else
template <int kCodeBits, bool kSigned>
struct TinyFormat {
  static constexpr int kBits = kCodeBits;
  static constexpr float kUnit = 1;
  Words words;

  NYBBLE_INLINE static TinyFormat split(Words words, const CodeTable&) { return {words}; }
  NYBBLE_INLINE Floats plane(int p) const {
    const Words top = words << (32 - (p + 1) * kBits);
    if constexpr (kSigned) return convert<float>(as<Vec<int32_t>>(top) >> (32 - kBits));
    return to_floats(top >> (32 - kBits));
  }
};
#endif

#if defined(NYBBLE_AVX512)
template <Nibbles>
using FourBitFormat = TableFormat<4>;
#else
template <Nibbles kKind>
using FourBitFormat = NibbleFormat<kKind>;
#endif

template <class Format>
constexpr int kPlanes = 32 / Format::kBits;
template <class Format>
constexpr int kGroupWindow = Format::kBits >= 4 && kWidth <= 8 ? 4 : kWidth;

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

template <class Format>
void arrange(const float* activations, int skipped, float* out) {
  constexpr int kCount = kPlanes<Format>;
  Floats planes[kCount];
  deal<kCount>(activations, planes);
  const auto is_kept = lane_numbers<int32_t>() * kCount >= skipped;
  Floats sum{};
  NYBBLE_UNROLL
  for (int p = 0; p < kCount; ++p) {
    const Floats plane = is_kept ? planes[p] : Floats{};
    sum += plane;
    store(out + p * kWidth, plane * Format::kUnit);
  }
  store(out + kCount * kWidth, sum);
}

// One row: the columns share each load of the activations, and the sums stay in registers.
template <class Format>
void multiply_columns_by_row(const ColumnJob& job) {
  constexpr int kCount = kPlanes<Format>;
  Floats totals[kPlaneColumns] = {};
  const float* activations = job.activations;
  const bool has_bias = job.biases[0] != nullptr;
  for (int64_t s = 0; s < job.step_count; ++s, activations += (kCount + 1) * kWidth) {
    const DepthStep step = job.steps[s];
    const auto groups = load(job.lane_groups + s * kWidth);
    __builtin_prefetch(job.scale_prefetch + s * job.scale_prefetch_step);
    NYBBLE_UNROLL
    for (int c = 0; c < kPlaneColumns; ++c) {
      const std::byte* weights = job.weights[c] + step.byte;
      __builtin_prefetch(weights + job.weight_prefetch);
      const Format format = Format::split(load_as<Words>(weights), *job.table);
      Floats sum = format.plane(0) * load(activations);
      NYBBLE_UNROLL
      for (int p = 1; p < kCount; ++p) {
        sum = multiply_add(format.plane(p), load(activations + p * kWidth), sum);
      }
      const Floats scale =
          look_up_floats<kGroupWindow<Format>>(job.scales[c] + step.first_group, groups);
      totals[c] = multiply_add(sum, scale, totals[c]);
    }
    if (!has_bias) continue;
    NYBBLE_UNROLL
    for (int c = 0; c < kPlaneColumns; ++c) {
      const Floats bias =
          look_up_floats<kGroupWindow<Format>>(job.biases[c] + step.first_group, groups);
      totals[c] = multiply_add(load(activations + kCount * kWidth), bias, totals[c]);
    }
  }
  store(job.sums, sum_lanes_of_four(totals));
}

// Several rows: they share the decoded planes, and the sums stay in the cache.
template <class Format>
void multiply_columns(const ColumnJob& job) {
  if (job.rows == 1) return multiply_columns_by_row<Format>(job);
  constexpr int kCount = kPlanes<Format>;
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
      const Format format = Format::split(load_as<Words>(weights), *job.table);
      Floats planes[kCount];
      NYBBLE_UNROLL
      for (int p = 0; p < kCount; ++p) planes[p] = format.plane(p);
      const Floats scale =
          look_up_floats<kGroupWindow<Format>>(job.scales[c] + step.first_group, groups);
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
      const Floats bias =
          look_up_floats<kGroupWindow<Format>>(job.biases[c] + step.first_group, groups);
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
  const CodeTable table = *job.table;
  const int64_t rows = kOneRow ? 1 : job.rows;
  const int64_t prefetch =
      std::clamp<int64_t>(32 / job.vectors, 2, 8) * kPlaneDepth * job.line_bytes;
  for (int64_t k = 0; k < job.lines; k += kPlaneDepth) {
    // Past the last line, it is read again and multiplied by zero.
    const std::byte* lines[kPlaneDepth];
    Floats factors[kOneRow ? 1 : kMostPlaneRows][kPlaneDepth];
    NYBBLE_UNROLL
    for (int i = 0; i < kPlaneDepth; ++i) {
      lines[i] = job.weights + std::min(k + i, job.lines - 1) * job.line_bytes;
      for (int64_t r = 0; r < rows; ++r) {
        const float* row = job.activations + r * job.activation_stride;
        factors[r][i] = splat(k + i < job.lines ? row[k + i] * Format::kUnit : 0);
      }
    }
    float* sums = job.sums;
    for (int64_t v = 0; v < job.vectors; ++v) {
      const int64_t byte = std::min(v * kVectorBytes, job.last_byte);
      Format formats[kPlaneDepth];
      NYBBLE_UNROLL
      for (int i = 0; i < kPlaneDepth; ++i) {
        __builtin_prefetch(lines[i] + byte + prefetch);
        formats[i] = Format::split(load_as<Words>(lines[i] + byte), table);
      }
      NYBBLE_UNROLL
      for (int p = 0; p < kPlanes<Format>; ++p) {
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

template <int kCount>
void finish_group(const GroupJob& shared) {
  const GroupJob job = shared;
  for (int64_t v = 0; v < job.vectors; ++v) {
    const int64_t column = std::min(v * kCount * kWidth, job.last_column);
    const int64_t first = v * kCount * job.rows * kWidth;
    Floats numbers[kCount];
    deal<kCount>(job.scales + column, numbers);
    for (int64_t r = 0; r < job.rows; ++r) {
      NYBBLE_UNROLL
      for (int p = 0; p < kCount; ++p) {
        const int64_t i = first + (p * job.rows + r) * kWidth;
        store(job.totals + i, multiply_add(load(job.sums + i), numbers[p], load(job.totals + i)));
        store(job.sums + i, Floats{});
      }
    }
    if (job.biases == nullptr) continue;
    deal<kCount>(job.biases + column, numbers);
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
                                kPlanes<Format>,
                                kGroupWindow<Format>,
                                Format::kUnit,
                                arrange<Format>,
                                multiply_columns<Format>,
                                multiply_lines<Format>,
                                finish_group<kPlanes<Format>>};

}  // namespace

const PlaneKernels* plane_kernels(ElementType type) {
  // clang-format off
  switch (type) {
    case ElementType::I1: return &kKernels<TinyFormat<1, true>>;
    case ElementType::U1: return &kKernels<TinyFormat<1, false>>;
    case ElementType::I2: return &kKernels<TinyFormat<2, true>>;
    case ElementType::U2: return &kKernels<TinyFormat<2, false>>;
    case ElementType::I4: return &kKernels<FourBitFormat<Nibbles::Signed>>;
    case ElementType::U4: return &kKernels<FourBitFormat<Nibbles::Unsigned>>;
    case ElementType::I8: return &kKernels<ByteFormat<true>>;
    case ElementType::U8: return &kKernels<ByteFormat<false>>;
    default: break;
  }
  // clang-format on
  if constexpr (kHasByteLookup) {
    if (type == ElementType::F4E2M1FN) return &kKernels<FourBitFormat<Nibbles::Table>>;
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
