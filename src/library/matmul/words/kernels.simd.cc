#include "library/matmul/words/kernels.h"

#include "library/matmul/words/quads.h"

NYBBLE_SIMD_BEGIN
namespace {

// Byte `index` of each word.
NYBBLE_INLINE Integers byte_of(Words words, int index) {
  if (!kHasByteLookup || index % 3 == 0) return as<Integers>(words >> 8 * index & 0xff);
  const Words pattern = (lane_numbers<uint32_t>() % 4 * 4 + index) | 0x80808000U;
  return as<Integers>(look_up_bytes(as<Bytes>(words), as<Bytes>(pattern)));
}

template <bool kIsGathered>
void decode_quads(const FloatBlock& shared, const Words* quads, int64_t column, int64_t block) {
  const FloatBlock job = shared;  // Stores cannot alias a copy.
  const float step = job.words.format->step;
  const float offset = job.words.format->offset;
  const int spacing = job.words.format->layout().spacing();
  const int64_t left = job.depth - block * kBlock;
  float* const out = job.out + block * kBlock * job.out_stride + column;
  Floats scale;
  Floats zero;
  Floats bias;
  const auto load_numbers = [&](int64_t group) __attribute__((always_inline)) {
    const int64_t number = group * job.number_stride + column;
    scale = load(job.scales + number) * step;
    zero = offset + (job.zeros != nullptr ? load(job.zeros + number) * (1 / step) : Floats{});
    bias = job.biases != nullptr ? load(job.biases + number) : -Floats{};
  };
  NYBBLE_UNROLL
  for (int q = 0; q < kQuads; ++q) {
    if (!kIsGathered && q % (kQuads / 2) == 0) load_numbers(job.groups[2 * block + 2 * q / kQuads]);
    NYBBLE_UNROLL
    for (int b = 0; b < 4; ++b) {
      const int k = place_of(spacing, q, b);
      if (k >= left) continue;
      if (kIsGathered) load_numbers(job.groups[block * kBlock + k]);
      const Floats number = convert<float>(byte_of(quads[q], b)) - zero;
      store(out + k * job.out_stride, multiply_add(number, scale, bias));
    }
  }
}

template <WordLayout kLayout>
void decode_as(const FloatBlock& job) {
  const auto decode_block = job.has_gathered_groups ? decode_quads<true> : decode_quads<false>;
  for (int64_t column = 0; column < job.words.columns; column += kWidth) {
    for_each_block<kLayout>(job.words, column, 0,
                            [&](int64_t block, const Words* quads) __attribute__((always_inline)) {
                              decode_block(job, quads, column, block);
                            });
  }
}

void decode(const FloatBlock& job) {
  static constexpr auto kAll =
      for_each_layout([]<WordLayout kLayout>() { return &decode_as<kLayout>; });
  kAll[job.words.format->row](job);
}

// Within each 16 bytes: the lower halves of the words, and then the upper.
struct SplitHalves {
  static constexpr int lane(int i) { return i / 8 * 8 + i % 4 * 2 + i % 8 / 4; }
};
struct EvenThenOddRuns {
  static constexpr int lane(int i) { return i % (kWidth / 4) * 2 + i / (kWidth / 4); }
};

template <ElementType kType>
NYBBLE_INLINE Floats number_of(Words word, int index) {
  using enum ElementType;
  if constexpr (kType == F32) {
    return as<Floats>(word);
  } else if constexpr (kType == BF16) {
    return as<Floats>(index == 0 ? word << 16 : word & 0xffff0000);
  } else if constexpr (kType == F16) {
    const auto halves = as<Vec<uint16_t>>(word);
    const auto runs = as<Vec<uint64_t>>(opaque(shuffle<SplitHalves>(halves, halves)));
    const auto sorted = as<Vec<uint16_t>>(opaque(shuffle<EvenThenOddRuns>(runs, runs)));
    return from_f16(index == 0 ? lower_half(sorted) : upper_half(sorted));
  } else if constexpr (kType == F8E4M3FN) {
    const Integers code = byte_of(word, index);
    const Floats normal = as<Floats>(((code & 0x7f) << 20) + (120 << 23));
    const Floats size = normal < 0x1p-6F ? normal + normal - 0x1p-6F : normal;
    return as<Floats>(as<Integers>(size) | (code & 0x80) << 24 | ((code & 0x7f) == 0x7f));
  } else if constexpr (kType == F8E8M0FNU) {
    return power_of_two(byte_of(word, index));
  } else if constexpr (kType == I8) {
    return convert<float>(as<Integers>(word << (24 - 8 * index)) >> 24);
  } else if constexpr (kType == U8) {
    return convert<float>(byte_of(word, index));
  } else {
    static_assert(kType == U4);
    return convert<float>(as<Integers>(word >> 4 * index & 0xf));
  }
}

template <ElementType kType, int kBits>
bool transpose_as(const NumberBlock& shared) {
  constexpr int kInWord = 32 / kBits;
  // A column's numbers are few, so those of later columns are fetched.
  constexpr int64_t kBytesAhead = 2048;
  const NumberBlock job = shared;
  for (int64_t column = 0; column < job.columns; column += kWidth) {
    const WordReader reader(job.numbers, column);
    const std::byte* soon = job.numbers.data + column * job.numbers.stride + kBytesAhead;
    const float* outer = job.outer;
    Floats factor = splat(1.0F);
    float* out = job.out + column;
    for (int64_t word = 0, left = 0; word * kInWord < job.groups; word += 4) {
      NYBBLE_UNROLL
      for (int i = 0; i < kWidth / 4; ++i, soon += 4 * kWordRunBytes) __builtin_prefetch(soon);
      Words four[4];
      reader.read(word, four);
      NYBBLE_UNROLL
      for (int w = 0; w < 4; ++w) {
        if (kBits <= 8 && outer != nullptr && left-- == 0) {
          factor = load(outer + column);
          outer += job.out_stride;
          left = job.outer_words - 1;
        }
        NYBBLE_UNROLL
        for (int i = 0; i < kInWord; ++i, out += job.out_stride) {
          const Floats number = number_of<kType>(four[w], i);
          store(out, kBits <= 8 ? number * factor : number);
        }
      }
    }
  }
  return true;
}

bool transpose_numbers(const NumberBlock& job) {
  using enum ElementType;
  if (job.outer != nullptr && bit_width(job.type) > 8) return false;
  // clang-format off
  switch (job.type) {
    case F32: return transpose_as<F32, 32>(job);
    case F16: return transpose_as<F16, 16>(job);
    case BF16: return transpose_as<BF16, 16>(job);
    case F8E4M3FN: return transpose_as<F8E4M3FN, 8>(job);
    case F8E8M0FNU: return transpose_as<F8E8M0FNU, 8>(job);
    case I8: return transpose_as<I8, 8>(job);
    case U8: return transpose_as<U8, 8>(job);
    case U4: return transpose_as<U4, 4>(job);
    default: return false;
  }
  // clang-format on
}

}  // namespace

const WordKernels& word_kernels() {
  static constexpr WordKernels kKernels{kWidth, decode, transpose_numbers};
  return kKernels;
}

NYBBLE_SIMD_END
