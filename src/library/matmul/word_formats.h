// Decoders of one vector of 32-bit words, whose plane p is the p-th weight of every word. They have
// the interface of those in chunk_formats.h, and need fewer instructions. For *.simd.cc files.
#pragma once

#include "library/matmul/chunk_formats.h"
#include "library/simd/lookup.h"

NYBBLE_SIMD_BEGIN

using Bytes = Vec<uint8_t>;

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

template <int kElementBits>
struct WordVector {
  static constexpr int kBits = kElementBits;
  static constexpr int kPlanes = 32 / kBits;
  static constexpr bool kInOrder = false;
  static constexpr bool kHasFactor = false;
  // Planes that come out too large by a power of two are to be multiplied by this.
  static constexpr float kUnit = 1;

  NYBBLE_INLINE WordVector(const std::byte* from, const Codes& codes)
      : words(load_as<Words>(from)), codes(codes) {}

  Words words;
  const Codes& codes;
};

template <bool kSigned>
struct ByteWords : WordVector<8> {
  static constexpr float kUnit = kSigned ? 0x1p-24F : 1;

  NYBBLE_INLINE ByteWords(const std::byte* from, const Codes& codes) : WordVector(from, codes) {}
  NYBBLE_INLINE Floats plane(int p) const {
    return to_floats(isolate_byte(words, p, kSigned ? 3 : 0));
  }
};

enum class Nibbles { Signed, Unsigned, Table };

// The low or the high nibbles first become bytes, which four planes then share.
template <Nibbles kKind>
struct NibbleWords : WordVector<4> {
  static constexpr float kUnit = kKind == Nibbles::Signed  ? 0x1p-28F
                                 : kKind == Nibbles::Table ? 0x1p-25F
                                                           : 0x1p-24F;

  NYBBLE_INLINE NibbleWords(const std::byte* from, const Codes& codes) : WordVector(from, codes) {}
  NYBBLE_INLINE Floats plane(int p) const {
    return to_floats(isolate_byte(bytes(p % 2), p / 2, 3));
  }

  NYBBLE_INLINE Words bytes(int half) const {
    if constexpr (kKind == Nibbles::Signed) return opaque(words << 4 * (1 - half) & 0xf0f0f0f0);
    const Words nibbles = words >> 4 * half & 0x0f0f0f0f;
    if constexpr (kKind == Nibbles::Unsigned) return opaque(nibbles);
    return as<Words>(look_up_bytes(load_table(codes.doubled.data()), as<Bytes>(nibbles)));
  }
};

// The shuffle looks only at the low bits of each word, which is why the table repeats.
template <int kBits>
struct TableWords : WordVector<kBits> {
  NYBBLE_INLINE TableWords(const std::byte* from, const Codes& codes)
      : WordVector<kBits>(from, codes) {}
  NYBBLE_INLINE Floats plane(int p) const {
    const auto indices = as<Vec<int32_t>>(this->words >> p * kBits);
    return look_up_floats<1 << kBits>(this->codes.values.data(), indices);
  }
};

template <int kBits, bool kSigned>
struct ShiftedWords : WordVector<kBits> {
  NYBBLE_INLINE ShiftedWords(const std::byte* from, const Codes& codes)
      : WordVector<kBits>(from, codes) {}
  NYBBLE_INLINE Floats plane(int p) const {
    const Words top = this->words << (32 - (p + 1) * kBits);
    if constexpr (kSigned) return convert<float>(as<Vec<int32_t>>(top) >> (32 - kBits));
    return to_floats(top >> (32 - kBits));
  }
};

// A code with only zeros around it is a subnormal float, and needs no conversion: that saves a
// third of the instructions. Codes are made unsigned for it, so a sum of products must then be
// restored.
template <int kBits, bool kByTable>
struct SubnormalWords : WordVector<kBits> {
  static constexpr float kUnit = 0x1p100F;
  static constexpr int kHalf = 16 / kBits;

  NYBBLE_INLINE SubnormalWords(const std::byte* from, const Codes& codes)
      : WordVector<kBits>(from, codes) {}

  // Where in its half of a word the code of a plane lies.
  static constexpr int position(int p) { return kByTable ? p % kHalf / 2 * 8 : p % kHalf * kBits; }
  static constexpr float plane_unit(int p) { return 1.0F / static_cast<float>(1 << position(p)); }

  NYBBLE_INLINE Floats plane(int p) const {
    Words whole = this->words ^ this->codes.sign_bits;
    if constexpr (kByTable) {
      const Bytes nibbles = as<Bytes>(this->words >> 4 * (p % 2) & 0x0f0f0f0f);
      whole = as<Words>(look_up_bytes(load_table(this->codes.as_unsigned.data()), nibbles));
    }
    const uint32_t mask = kByTable ? 0xff : (1U << kBits) - 1;
    return as<Floats>(whole >> p / kHalf * 16 & mask << position(p));
  }

  NYBBLE_INLINE static Floats restore(Floats sum, Floats activation_sum, const Codes& codes) {
    constexpr float kStep = kByTable ? 0.5 : 1;
    return multiply_add(sum, splat(0x1p49F * kStep), activation_sum * codes.lowest);
  }
};

// The fastest for each instruction set.
template <int kBits, bool kSigned>
using TinyWords = std::conditional_t<kWidth >= 8, TableWords<kBits>, ShiftedWords<kBits, kSigned>>;
template <Nibbles kKind>
using FourBitWords = std::conditional_t<kWidth >= 16, TableWords<4>, NibbleWords<kKind>>;

NYBBLE_SIMD_END
