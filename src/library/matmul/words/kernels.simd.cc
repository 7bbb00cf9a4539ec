#include "library/matmul/words/kernels.h"

#include "base/error.h"
#include "library/matmul/words/quads.h"

NYBBLE_SIMD_BEGIN
namespace {

// Byte `index` of each word.
NYBBLE_INLINE Integers byte_of(Words words, int index) {
  if (!kHasByteLookup || index % 3 == 0) return as<Integers>(words >> 8 * index & 0xff);
  const Words pattern = (lane_numbers<uint32_t>() % 4 * 4 + index) | 0x80808000U;
  return as<Integers>(look_up_bytes(as<Bytes>(words), as<Bytes>(pattern)));
}

// Gives a block's weights as floats, a vector of columns at a time.
class FloatWriter {
 public:
  NYBBLE_INLINE FloatWriter(const FloatBlock& job, int64_t column)
      : job_(job), column_(column), out_(job.out + column), places_(job.number_places) {}

  template <int kSpacing, int kGroup>
  NYBBLE_INLINE void write_whole(const Words* quads) {
    const int64_t stride = job_.out_stride;
    NYBBLE_UNROLL
    for (int k = 0; k < kBlock; ++k, out_ = opaque_scalar(out_ + stride)) {
      if (k % kGroup == 0) load_numbers(*places_++);
      store(out_, weight(quads, kSpacing, k));
    }
  }

  NYBBLE_INLINE void write_some(const Words* quads, int spacing, int64_t count) {
    for (int k = 0; k < count; ++k, out_ += job_.out_stride) {
      if (job_.has_gathered_groups || k % (kBlock / 2) == 0) load_numbers(*places_++);
      store(out_, weight(quads, spacing, k));
    }
  }

 private:
  NYBBLE_INLINE void load_numbers(int64_t place) {
    place += column_;
    scale_ = load(job_.scales + place) * step_;
    zero_ = splat(offset_);
    if (job_.zeros != nullptr) zero_ += load(job_.zeros + place) * inverse_step_;
    bias_ = job_.biases != nullptr ? load(job_.biases + place) : -Floats{};
  }

  NYBBLE_INLINE Floats weight(const Words* quads, int spacing, int k) const {
    const Words quad = quads[(k >> 2 & -spacing) + (k & (spacing - 1))];
    const int byte = k >> __builtin_ctz(spacing) & 3;
    return multiply_add(convert<float>(byte_of(quad, byte)) - zero_, scale_, bias_);
  }

  const FloatBlock& job_;
  float step_ = job_.words.format->step;
  float inverse_step_ = 1 / step_;
  float offset_ = job_.words.format->offset;
  int64_t column_;
  float* out_;
  const int32_t* places_;
  Floats scale_{};
  Floats zero_{};
  Floats bias_{};
};

template <int kSpacing>
[[gnu::noinline]] void write_floats(const FloatBlock& shared, int64_t column, const Words* quads) {
  const FloatBlock job = shared;  // Stores cannot alias a copy.
  FloatWriter writer(job, column);
  int64_t left = job.depth;
  if (job.has_gathered_groups) {
    for (; left >= kBlock; left -= kBlock, quads += kQuads) writer.write_whole<kSpacing, 1>(quads);
  }
  for (; left >= kBlock; left -= kBlock, quads += kQuads)
    writer.write_whole<kSpacing, kBlock / 2>(quads);
  writer.write_some(quads, kSpacing, left);
}

template <WordLayout kLayout>
void decode_as(const FloatBlock& job) {
  for (int64_t column = 0; column < job.words.columns; column += kWidth) {
    Words quads[kMostDecodedBlocks * kQuads];
    Words* next = quads;
    for_each_block<kLayout>(job.words, column, 0,
                            [&](const Words* some) __attribute__((always_inline)) {
                              NYBBLE_UNROLL
                              for (int q = 0; q < kQuads; ++q) *next++ = some[q];
                            });
    write_floats<kLayout.spacing()>(job, column, quads);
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
void transpose_as(const NumberBlock& shared) {
  constexpr int kInWord = 32 / kBits;
  const NumberBlock job = shared;
  for (int64_t column = 0; column < job.columns; column += kWidth) {
    Words room[kHeldWords];
    WordReader<false> reader(job.numbers, column, ceil_div(job.groups, 4 * kInWord), room);
    const float* outer = job.outer;
    Floats factor = splat(1.0F);
    float* out = job.out + column;
    for (int64_t word = 0, left = 0; word * kInWord < job.groups; word += 4) {
      Words four[4];
      reader.read(four);
      NYBBLE_UNROLL
      for (int w = 0; w < 4; ++w) {
        if ((word + w) * kInWord >= job.groups) break;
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
}

void transpose_numbers(const NumberBlock& job) {
  using enum ElementType;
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
    default: internal_error("numbers of {} cannot be transposed", job.type);
  }
  // clang-format on
}

}  // namespace

const WordKernels& word_kernels() {
  static constexpr WordKernels kKernels{kWidth, decode, transpose_numbers};
  return kKernels;
}

NYBBLE_SIMD_END
