#include "library/matmul/decode.h"

#include <algorithm>
#include <array>

#include "library/simd/vector.h"

NYBBLE_SIMD_BEGIN
namespace {

using Floats = Vec<float>;
using Words = Vec<uint32_t>;
constexpr int kWidth = kLanes<float>;
using Halves = Vec<uint16_t, kWidth>;

// A format decodes this many elements at a time, and may read up to kReach bytes for it.
constexpr int kChunk = 32;

NYBBLE_INLINE Floats from_f16(Halves halves) {
#if defined(NYBBLE_AVX512)
  return _mm512_cvtph_ps(as<__m256i>(halves));
#elif defined(NYBBLE_AVX2)
  return _mm256_cvtph_ps(as<__m128i>(halves));
#elif defined(__aarch64__)
  return vcvt_f32_f16(as<float16x4_t>(halves));
#else
  const Words codes = convert<uint32_t>(halves);
  const Words magnitude = (codes & 0x7fff) << 13;
  const Floats normal = as<Floats>(magnitude + (112U << 23));
  const Floats finite = normal < 0x1p-14F ? normal + normal - 0x1p-14F : normal;
  const Words bits = magnitude >= (31U << 23) ? magnitude | 0x7f800000 : as<Words>(finite);
  return as<Floats>(bits | (codes & 0x8000) << 16);
#endif
}

// Integers of 8 or 16 bits as lanes of 32. GCC splits a plain conversion into scalars.
template <class T>
NYBBLE_INLINE Vec<int32_t> load_widened(const std::byte* from) {
  [[maybe_unused]] constexpr bool kSigned = std::is_signed_v<T>;
#if defined(NYBBLE_AVX512)
  if constexpr (sizeof(T) == 1) {
    const auto v = load_as<__m128i>(from);
    return as<Vec<int32_t>>(kSigned ? _mm512_cvtepi8_epi32(v) : _mm512_cvtepu8_epi32(v));
  } else {
    const auto v = load_as<__m256i>(from);
    return as<Vec<int32_t>>(kSigned ? _mm512_cvtepi16_epi32(v) : _mm512_cvtepu16_epi32(v));
  }
#elif defined(NYBBLE_AVX2)
  if constexpr (sizeof(T) == 1) {
    const auto v = _mm_cvtsi64_si128(load_as<int64_t>(from));
    return as<Vec<int32_t>>(kSigned ? _mm256_cvtepi8_epi32(v) : _mm256_cvtepu8_epi32(v));
  } else {
    const auto v = load_as<__m128i>(from);
    return as<Vec<int32_t>>(kSigned ? _mm256_cvtepi16_epi32(v) : _mm256_cvtepu16_epi32(v));
  }
#else
  return convert<int32_t>(load_as<Vec<T, kWidth>>(from));
#endif
}

// A format whose vectors decode one by one.
template <int kElementBits, class Self>
struct VectorByVector {
  static constexpr int kBits = kElementBits;
  static constexpr int kReach = kChunk * kBits / 8;

  NYBBLE_INLINE void operator()(const std::byte* chunk, float* out) const {
    NYBBLE_UNROLL
    for (int i = 0; i < kChunk; i += kWidth) store(out + i, Self::vector_at(chunk, i));
  }
};

template <class T>
struct WholeIntegers : VectorByVector<8 * sizeof(T), WholeIntegers<T>> {
  NYBBLE_INLINE static Floats vector_at(const std::byte* chunk, int i) {
    return convert<float>(load_widened<T>(chunk + i * sizeof(T)));
  }
};

template <int kBits, bool kSigned>
struct PackedIntegers : VectorByVector<kBits, PackedIntegers<kBits, kSigned>> {
  NYBBLE_INLINE static Floats vector_at(const std::byte* chunk, int i) {
    const std::byte* first_word = chunk + i * kBits / 32 * 4;
    const Words position = (lane_numbers<uint32_t>() + i) * kBits % 32;
    Words words = splat(load_as<uint32_t>(first_word));
    if constexpr (kWidth * kBits > 32) {
      words =
          lane_numbers<uint32_t>() < 32 / kBits ? words : splat(load_as<uint32_t>(first_word + 4));
    }
    const Words top = words << (32 - kBits - position);
    if constexpr (kSigned) return convert<float>(as<Vec<int32_t>>(top) >> (32 - kBits));
    return convert<float>(as<Vec<int32_t>>(top >> (32 - kBits)));
  }
};

struct BrainFloats : VectorByVector<16, BrainFloats> {
  NYBBLE_INLINE static Floats vector_at(const std::byte* chunk, int i) {
    return as<Floats>(as<Words>(load_widened<uint16_t>(chunk + 2 * i)) << 16);
  }
};

struct HalfFloats : VectorByVector<16, HalfFloats> {
  NYBBLE_INLINE static Floats vector_at(const std::byte* chunk, int i) {
    return from_f16(load_as<Halves>(chunk + 2 * i));
  }
};

struct PowersOfTwo : VectorByVector<8, PowersOfTwo> {
  NYBBLE_INLINE static Floats vector_at(const std::byte* chunk, int i) {
    const Vec<int32_t> codes = load_widened<uint8_t>(chunk + i);
    // The top mantissa bit makes code 0 into 2^-127, and code 255 into a NaN.
    return as<Floats>(codes << 23 | (((codes == 0) | (codes == 255)) & 0x400000));
  }
};

// Floats of up to 8 bits are f16 with fewer digits and another bias. Going through f16 decodes
// their subnormals at full speed.
template <int kElementBits>
class SmallFloats {
 public:
  static constexpr int kBits = kElementBits;
  static constexpr int kReach = kChunk * kBits / 8 + 16;

  explicit SmallFloats(const FloatFormat& format)
      : spare_exponent_bits_(5 - format.exponent_bits),
        factor_(static_cast<float>(1 << (15 - format.bias))) {
    if (format.specials == Specials::NanAllOnes) nan_mask_ = nan_code_ = 0x7f00;
    if (format.specials == Specials::NanNegativeZero) {
      nan_mask_ = 0xff00;
      nan_code_ = 0x8000;
    }
    // With the exponent all ones, the mantissa tells an infinity from a NaN, as in f16.
    if (format.specials == Specials::Ieee) {
      nan_mask_ = nan_code_ = 0x7fff & (0xff00 << format.mantissa_bits);
    }
    special_bits_ = format.specials == Specials::Ieee ? 0x7c00 : 0x7e00;
  }

  NYBBLE_INLINE void operator()(const std::byte* chunk, float* out) const {
    NYBBLE_UNROLL
    for (int i = 0; i < kChunk; i += kCodes) {
      const Codes top = top_aligned(chunk + i * kBits / 8);
      Codes halves = (top & 0x8000) | (top & 0x7fff) >> spare_exponent_bits_;
      if constexpr (kBits == 8) halves |= as<Codes>((top & nan_mask_) == nan_code_) & special_bits_;
      store(out + i, from_f16(shuffle<LanesFrom<0>, kWidth>(halves, halves)) * factor_);
      if constexpr (kCodes > kWidth) {
        store(out + i + kWidth,
              from_f16(shuffle<LanesFrom<kCodes - kWidth>, kWidth>(halves, halves)) * factor_);
      }
    }
  }

 private:
  static constexpr int kCodes = std::min(2 * kWidth, 16);
  using Codes = Vec<uint16_t, kCodes>;

  // The two bytes that end with the last bit of each code.
  struct BytePairs {
    static constexpr int last_byte(int code) { return (code * kBits + kBits - 1) / 8; }
    static constexpr int lane(int i) { return std::max(last_byte(i / 2) - 1 + i % 2, 0); }
  };

  NYBBLE_INLINE static Codes top_aligned(const std::byte* from) {
    const auto bytes = load_as<Vec<uint8_t, 16>>(from);
    Codes shift{};
    NYBBLE_UNROLL
    for (int i = 0; i < kCodes; ++i) shift[i] = 8 * BytePairs::last_byte(i) + 8 - (i + 1) * kBits;
    const Codes pairs = as<Codes>(shuffle<BytePairs, 2 * kCodes>(bytes, bytes));
    return (pairs << shift) & static_cast<uint16_t>(0xffff << (16 - kBits));
  }

  int spare_exponent_bits_;
  float factor_;
  uint16_t nan_mask_ = 0;
  uint16_t nan_code_ = 1;
  uint16_t special_bits_;
};

// Has finite numbers where f16 has its infinities.
struct E5M2Fnuz : VectorByVector<8, E5M2Fnuz> {
  NYBBLE_INLINE static Floats vector_at(const std::byte* chunk, int i) {
    const Words codes = as<Words>(load_widened<uint8_t>(chunk + i));
    const Floats normal = as<Floats>(((codes & 0x7f) << 21) + (111U << 23));
    const Floats magnitude = normal < 0x1p-15F ? normal + normal - 0x1p-15F : normal;
    const Words bits = as<Words>(magnitude) | (codes & 0x80) << 24;
    return as<Floats>(codes == 0x80 ? splat(0x7fc00000U) : bits);
  }
};

template <class Format>
void decode_with(const Format format, const Run& run, float* out) {
  constexpr int kBits = Format::kBits;
  // Eight elements always fill whole bytes.
  int64_t skipped = kBits < 8 ? run.first % 8 : 0;
  const std::byte* from = run.data + (run.first - skipped) * kBits / 8;
  const std::byte* const end = run.data + ((run.first + run.count) * kBits + 7) / 8;
  const int64_t prefetch = run.prefetch;
  for (int64_t left = run.count; left > 0; from += kChunk * kBits / 8) {
    __builtin_prefetch(from + prefetch);
    if (skipped == 0 && left >= kChunk && end - from >= Format::kReach) [[likely]] {
      format(from, out);
      out += kChunk;
      left -= kChunk;
      continue;
    }
    std::array<std::byte, Format::kReach> padded{};
    std::array<float, kChunk> decoded;
    std::memcpy(padded.data(), from, std::min<int64_t>(end - from, Format::kReach));
    format(padded.data(), decoded.data());
    const int64_t taken = std::min(left, kChunk - skipped);
    std::memcpy(out, decoded.data() + skipped, taken * sizeof(float));
    out += taken;
    left -= taken;
    skipped = 0;
  }
}

template <GroupOp kOp, class V>
NYBBLE_INLINE V apply(V value, V number) {
  if constexpr (kOp == GroupOp::Subtract) return value - number;
  if constexpr (kOp == GroupOp::Multiply) return value * number;
  return value + number;
}

template <GroupOp kOp>
void apply_all(const GroupNumbers& groups, float* values, int64_t count) {
  const float* number = groups.numbers;
  const int64_t group = groups.group;
  int64_t i = 0;
  if (group == 1) {
    for (; i + kWidth <= count; i += kWidth) {
      store(values + i, apply<kOp>(load(values + i), load(number + i)));
    }
    for (; i < count; ++i) values[i] = apply<kOp>(values[i], number[i]);
    return;
  }
  for (int64_t end = groups.first_group; i < count; end += group, ++number) {
    end = std::min(end, count);
    const Floats same = splat(*number);
    for (; i + kWidth <= end; i += kWidth) store(values + i, apply<kOp>(load(values + i), same));
    if (i < end) {
      store_first(values + i, apply<kOp>(load_first(values + i, end - i), same), end - i);
      i = end;
    }
  }
}

template <class T>
void transpose_squares(const Transposition& block) {
  constexpr int kSide = kLanes<T>;
  const auto [in_data, in_stride, out_data, out_stride, rows, columns] = block;
  for (int64_t r = 0; r < rows; r += kSide) {
    for (int64_t c = 0; c < columns; c += kSide) {
      const T* in = static_cast<const T*>(in_data) + r * in_stride + c;
      T* out = static_cast<T*>(out_data) + c * out_stride + r;
      if (r + kSide > rows || c + kSide > columns) {
        for (int64_t i = 0; i < std::min<int64_t>(kSide, rows - r); ++i) {
          for (int64_t j = 0; j < std::min<int64_t>(kSide, columns - c); ++j) {
            std::memcpy(out + j * out_stride + i, in + i * in_stride + j, sizeof(T));
          }
        }
        continue;
      }
      Vec<T> square[kSide];
      NYBBLE_UNROLL
      for (int i = 0; i < kSide; ++i) square[i] = load(in + i * in_stride);
      transpose(square);
      NYBBLE_UNROLL
      for (int i = 0; i < kSide; ++i) store(out + i * out_stride, square[i]);
    }
  }
}

}  // namespace

void decode_narrow(const Run& run, float* out) {
  using enum ElementType;
  // clang-format off
  switch (run.type) {
    case I1: return decode_with(PackedIntegers<1, true>(), run, out);
    case I2: return decode_with(PackedIntegers<2, true>(), run, out);
    case I4: return decode_with(PackedIntegers<4, true>(), run, out);
    case U1: return decode_with(PackedIntegers<1, false>(), run, out);
    case U2: return decode_with(PackedIntegers<2, false>(), run, out);
    case U4: return decode_with(PackedIntegers<4, false>(), run, out);
    case I8: return decode_with(WholeIntegers<int8_t>(), run, out);
    case Bool:
    case U8: return decode_with(WholeIntegers<uint8_t>(), run, out);
    case I16: return decode_with(WholeIntegers<int16_t>(), run, out);
    case U16: return decode_with(WholeIntegers<uint16_t>(), run, out);
    case BF16: return decode_with(BrainFloats(), run, out);
    case F16: return decode_with(HalfFloats(), run, out);
    case F8E8M0FNU: return decode_with(PowersOfTwo(), run, out);
    case F8E5M2FNUZ: return decode_with(E5M2Fnuz(), run, out);
    default: break;
  }
  // clang-format on
  const ElementTypeInfo& type = info(run.type);
  if (type.bits == 4) return decode_with(SmallFloats<4>(type.format), run, out);
  if (type.bits == 6) return decode_with(SmallFloats<6>(type.format), run, out);
  decode_with(SmallFloats<8>(type.format), run, out);
}

void apply_to_groups(GroupOp op, const GroupNumbers& groups, float* values, int64_t count) {
  if (op == GroupOp::Subtract) return apply_all<GroupOp::Subtract>(groups, values, count);
  if (op == GroupOp::Multiply) return apply_all<GroupOp::Multiply>(groups, values, count);
  apply_all<GroupOp::Add>(groups, values, count);
}

void transpose_block(const Transposition& block, int element_bytes) {
  if (element_bytes == 4) return transpose_squares<float>(block);
  transpose_squares<double>(block);
}

NYBBLE_SIMD_END
