// Decoders of 32 consecutive elements into vectors of floats, in order. For *.simd.cc files.
// Each is made from the address of the elements, and reads no byte beyond them.
#pragma once

#include <algorithm>
#include <type_traits>

#include "library/matmul/operands/codes.h"
#include "library/matmul/operands/formats.h"
#include "library/simd/lookup.h"

NYBBLE_SIMD_BEGIN

using Floats = Vec<float>;
using Words = Vec<uint32_t>;
constexpr int kWidth = kLanes<float>;
using Halves = Vec<uint16_t, kWidth>;

constexpr int kChunk = 32;

NYBBLE_INLINE Floats magnitude(Floats v) { return as<Floats>(as<Words>(v) & 0x7fffffff); }
NYBBLE_INLINE Floats maximum(Floats a, Floats b) { return a > b ? a : b; }

template <class V>
NYBBLE_INLINE LaneOf<V> greatest_lane(V v) {
  if constexpr (kLanesOf<V> == 2) {
    return v[0] > v[1] ? v[0] : v[1];
  } else {
    return greatest_lane(lower_half(v) > upper_half(v) ? lower_half(v) : upper_half(v));
  }
}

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

template <int kElementBits>
struct Chunk {
  static constexpr int kBits = kElementBits;
  static constexpr int kPlanes = kChunk / kWidth;
  // Whether the planes are yet to be multiplied by Codes::factor.
  static constexpr bool kHasFactor = false;

  NYBBLE_INLINE Chunk(const std::byte* from, const Codes& codes) : from(from), codes(codes) {}

  const std::byte* from;
  const Codes& codes;
};

template <class T>
struct WholeIntegers : Chunk<8 * sizeof(T)> {
  NYBBLE_INLINE WholeIntegers(const std::byte* from, const Codes& codes)
      : Chunk<8 * sizeof(T)>(from, codes) {}
  NYBBLE_INLINE Floats plane(int p) const {
    return convert<float>(load_widened<T>(this->from + p * kWidth * sizeof(T)));
  }
};

// The codes of a plane, each in the highest bits of its lane.
template <int kBits>
NYBBLE_INLINE Words codes_at_top(const std::byte* from, int p) {
  const std::byte* first_word = from + p * kWidth * kBits / 32 * 4;
  const Words position = (lane_numbers<uint32_t>() + p * kWidth) * kBits % 32;
  Words words = splat(load_as<uint32_t>(first_word));
  if constexpr (kWidth * kBits > 32) {
    const Words next = splat(load_as<uint32_t>(first_word + 4));
    words = lane_numbers<uint32_t>() < 32 / kBits ? words : next;
  }
  return words << (32 - kBits - position);
}

template <int kBits, bool kSigned>
struct PackedIntegers : Chunk<kBits> {
  NYBBLE_INLINE PackedIntegers(const std::byte* from, const Codes& codes)
      : Chunk<kBits>(from, codes) {}
  NYBBLE_INLINE Floats plane(int p) const {
    const Words top = codes_at_top<kBits>(this->from, p);
    if constexpr (kSigned) return convert<float>(as<Vec<int32_t>>(top) >> (32 - kBits));
    return convert<float>(as<Vec<int32_t>>(top >> (32 - kBits)));
  }
};

// Codes that pick from Codes::table.
template <int kBits>
struct TableCodes : Chunk<kBits> {
  NYBBLE_INLINE TableCodes(const std::byte* from, const Codes& codes) : Chunk<kBits>(from, codes) {}
  NYBBLE_INLINE Floats plane(int p) const {
    const Words top = codes_at_top<kBits>(this->from, p);
    const auto indices = as<Vec<int32_t>>(top >> (32 - kBits));
    const float* const table = this->codes.table.data();
    if constexpr (kWidth != 8 || kBits < 4) return look_up_floats<1 << kBits>(table, indices);
    return as<Vec<int32_t>>(top) < 0 ? look_up_floats<8>(table + 8, indices)
                                     : look_up_floats<8>(table, indices);
  }
};

struct BrainFloats : Chunk<16> {
  NYBBLE_INLINE BrainFloats(const std::byte* from, const Codes& codes) : Chunk(from, codes) {}
  NYBBLE_INLINE Floats plane(int p) const {
    return as<Floats>(as<Words>(load_widened<uint16_t>(from + 2 * p * kWidth)) << 16);
  }
};

struct HalfFloats : Chunk<16> {
  NYBBLE_INLINE HalfFloats(const std::byte* from, const Codes& codes) : Chunk(from, codes) {}
  NYBBLE_INLINE Floats plane(int p) const {
    return from_f16(load_as<Halves>(from + 2 * p * kWidth));
  }
};

NYBBLE_INLINE Floats power_of_two(Vec<int32_t> codes) {
  // The top mantissa bit makes code 0 into 2^-127, and code 255 into a NaN.
  return as<Floats>(codes << 23 | (((codes == 0) | (codes == 255)) & 0x400000));
}

struct PowersOfTwo : Chunk<8> {
  NYBBLE_INLINE PowersOfTwo(const std::byte* from, const Codes& codes) : Chunk(from, codes) {}
  NYBBLE_INLINE Floats plane(int p) const {
    return power_of_two(load_widened<uint8_t>(from + p * kWidth));
  }
};

struct OtherFloats : Chunk<8> {
  NYBBLE_INLINE OtherFloats(const std::byte* from, const Codes& codes) : Chunk(from, codes) {}
  NYBBLE_INLINE Floats plane(int p) const {
    const FloatFormat& format = codes.float_format;
    const uint32_t magnitude = format.has_sign ? 0x7f : 0xff;
    const uint32_t top_exponent = magnitude >> format.mantissa_bits << format.mantissa_bits;
    const uint32_t nan = format.has_sign ? 0x80 : 0xff;
    const float least_normal = as<float>((128U - format.bias) << 23);
    const Words bytes = as<Words>(load_widened<uint8_t>(from + p * kWidth));
    const Words digits = (bytes & magnitude) << (23 - format.mantissa_bits);
    const Floats normal = as<Floats>(digits + ((127U - format.bias) << 23));
    Words bits = as<Words>(normal < least_normal ? normal + normal - least_normal : normal);
    if (format.specials == Specials::Ieee) {
      bits = (bytes & magnitude) >= top_exponent ? digits | 0x7f800000 : bits;
    } else {
      bits = bytes == nan ? splat(0x7fc00000U) : bits;
    }
    return as<Floats>(bits | (bytes & ~magnitude) << 24);
  }
};

// Going through f16 decodes their subnormals at full speed.
template <int kBits, int kCount = kChunk>
class SmallFloats : public Chunk<kBits> {
 public:
  static constexpr bool kHasFactor = true;

  NYBBLE_INLINE SmallFloats(const std::byte* from, const Codes& codes) : Chunk<kBits>(from, codes) {
    decode(std::make_integer_sequence<int, kCount / kCodes>());
  }

  NYBBLE_INLINE Floats plane(int p) const {
    const Part part = parts_[p * kWidth / kCodes];
    if (p * kWidth % kCodes == 0) return from_f16(shuffle<LanesFrom<0>, kWidth>(part, part));
    return from_f16(shuffle<LanesFrom<kCodes - kWidth>, kWidth>(part, part));
  }

 private:
  static constexpr int kCodes = std::min(2 * kWidth, 16);
  using Part = Vec<uint16_t, kCodes>;

  // Picks, from sixteen bytes, the two that end with the last bit of each code.
  template <int kPart>
  struct BytePairs {
    static constexpr int kFirst = kPart * kCodes * kBits / 8;
    static constexpr int kStart = std::min(kFirst, kChunk* kBits / 8 - 16);
    static constexpr int end_bit(int code) { return (kPart * kCodes + code + 1) * kBits; }
    static constexpr int lane(int i) {
      return std::max((end_bit(i / 2) - 1) / 8 - kStart - 1 + i % 2, 0);
    }
  };

  template <class Pick>
  struct InEachHalf {
    static constexpr int lane(int i) { return i / 16 * 16 + Pick::lane(i); }
  };

  template <int... kParts>
  NYBBLE_INLINE void decode(std::integer_sequence<int, kParts...>) {
    ((parts_[kParts] = as_f16<BytePairs<kParts>>()), ...);
  }

  template <class Pairs>
  NYBBLE_INLINE Part as_f16() const {
    const Codes& codes = this->codes;
    if constexpr (kBits == 8) {
      const std::byte* const first = this->from + Pairs::kFirst;
#if defined(NYBBLE_AVX2) || defined(NYBBLE_AVX512)
      const Part signed_codes = as<Part>(_mm256_cvtepi8_epi16(load_as<__m128i>(first)));
#else
      const Part signed_codes = convert<uint16_t>(load_as<Vec<int8_t, kCodes>>(first));
#endif
      const Part halves = signed_codes * codes.to_f16 & codes.mask;
      return halves | as<Part>((halves & codes.nan_mask) == codes.nan_bits);
    } else {
      const auto bytes = load_as<Vec<uint8_t, 16>>(this->from + Pairs::kStart);
#if defined(NYBBLE_AVX2) || defined(NYBBLE_AVX512)
      // A broadcast is free in the load, but the compiler would shuffle across the halves.
      const auto twice = opaque(join(bytes, bytes));
      const Part pairs = as<Part>(shuffle<InEachHalf<Pairs>>(twice, twice));
#else
      const Part pairs = as<Part>(shuffle<Pairs>(bytes, bytes));
#endif
      Part to_top{};
      NYBBLE_UNROLL
      for (int i = 0; i < kCodes; ++i) to_top[i] = -Pairs::end_bit(i) & 7;
      return as<Part>(as<Vec<int16_t, kCodes>>(pairs << to_top) >> codes.shift) & codes.mask;
    }
  }

  Part parts_[kCount / kCodes];
};

template <Coding kCoding, int kBits>
consteval auto decoder_of() {
  using std::type_identity;
  if constexpr (kCoding == Coding::SmallFloat) {
    return type_identity<SmallFloats<kBits>>();
  } else if constexpr (kCoding == Coding::OtherFloat) {
    return type_identity<OtherFloats>();
  } else if constexpr (kCoding == Coding::PowerOfTwo) {
    return type_identity<PowersOfTwo>();
  } else if constexpr (kCoding == Coding::BrainFloat) {
    return type_identity<BrainFloats>();
  } else if constexpr (kCoding == Coding::HalfFloat) {
    return type_identity<HalfFloats>();
  } else if constexpr (kCoding == Coding::Table) {
    return type_identity<TableCodes<kBits>>();
  } else if constexpr (kBits < 8) {
    return type_identity<PackedIntegers<kBits, kCoding == Coding::Signed>>();
  } else {
    using Signed = std::conditional_t<kBits == 8, int8_t, int16_t>;
    using Whole =
        std::conditional_t<kCoding == Coding::Signed, Signed, std::make_unsigned_t<Signed>>;
    return type_identity<WholeIntegers<Whole>>();
  }
}

template <WeightFormat kFormat>
using Decoder = decltype(decoder_of<kFormat.coding, kFormat.bits>())::type;

NYBBLE_SIMD_END
