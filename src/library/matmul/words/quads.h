// Unpacks a vector of columns into quads. For *.simd.cc files.
#pragma once

#include "base/arithmetic.h"
#include "library/matmul/words/word_reader.h"

NYBBLE_SIMD_BEGIN

// Two bytes of each word, each twice.
template <int kFirst>
struct DoubleBytes {
  static constexpr int lane(int i) { return i / 4 * 4 + kFirst + i % 4 / 2; }
};

// The high bits of a quad, where they belong, from the words of its block.
template <WordLayout kLayout>
NYBBLE_INLINE Words high_bits_of(const Words* words, int quad) {
  constexpr int kSpacing = kLayout.spacing();
  Words word = words[kLayout.high_bits == 2 ? quad / kSpacing : 0];
  if constexpr (kSpacing * kLayout.high_bits < 8) {
    // A byte has the bits of two bytes of the values.
    const Bytes bytes = as<Bytes>(word);
    word = as<Words>(quad < kSpacing ? shuffle<DoubleBytes<0>>(bytes, bytes)
                                     : shuffle<DoubleBytes<2>>(bytes, bytes));
    word = opaque((word & 0x000f000f) | (word >> 4 & 0x0f000f00));
  }
  const int shift = kLayout.bits - quad % kSpacing * kLayout.high_bits;
  constexpr uint32_t kMask = 0x01010101U * ((1 << kLayout.high_bits) - 1) << kLayout.bits;
  return (shift >= 0 ? word << shift : word >> -shift) & kMask;
}

// From the words of a block to its quads. `sign` is flipped too.
template <WordLayout kLayout>
class QuadMaker {
 public:
  NYBBLE_INLINE QuadMaker(const WordFormat& format, uint32_t sign)
      : flip_(splat(format.flip ^ sign)),
        lookup_(load_table(format.lookup.data()) ^ as<Bytes>(splat(sign))) {}

  // Each word goes through this first.
  NYBBLE_INLINE Words flipped(Words word) const {
    return kLayout.has_offset && !kLayout.has_lookup ? opaque(word ^ flip_) : word;
  }

  // From its own word of the values, and all of the high bits.
  NYBBLE_INLINE Words quad(Words word, const Words* high, int index) const {
    constexpr int kBits = kLayout.bits;
    constexpr uint32_t kMask = 0x01010101U * ((1 << kBits) - 1);
    Words codes = word >> index * kBits % 8 & kMask;
    if constexpr (kLayout.high_bits > 0) codes |= high_bits_of<kLayout>(high, index);
    if constexpr (kLayout.has_lookup) codes = as<Words>(look_up_bytes(lookup_, as<Bytes>(codes)));
    return codes;
  }

 private:
  Words flip_;
  Bytes lookup_;
};

// Calls take(quads) for each block of the vector of columns from `column` on.
template <WordLayout kLayout, bool kMayHaveLines = true, class Take>
NYBBLE_INLINE void for_each_block(const WordBlock& job, int64_t column, uint32_t sign,
                                  const Take& take) {
  constexpr int kBits = kLayout.bits;
  constexpr int kHighBits = kLayout.high_bits;
  constexpr int kPlanes = 8 / kBits;
  constexpr int kRunBlocks = std::max(4 / (kHighBits > 0 ? kHighBits : kBits), 1);
  const int64_t blocks = job.blocks;
  int64_t runs_left = ceil_div(blocks * kBits, 4);
  Words room[2][kHeldWords];
  WordReader<kMayHaveLines && kHighBits == 0> values(job.values, column, runs_left, room[0]);
  WordReader<false> high_bits(job.high_bits, column, ceil_div(blocks * kHighBits, 4), room[1]);
  const QuadMaker<kLayout> maker(*job.format, sign);
  // Reading a run early lets the processor overlap it with the work on the one before.
  constexpr int kWays = kLayout.spacing() / kPlanes;
  Words early[4];
  values.template read<kWays>(early);
  for (int64_t first = 0; first < blocks; first += kRunBlocks) {
    Words low[4];
    Words high[4];
    if constexpr (kHighBits > 0) {
      high_bits.read(high);
      NYBBLE_UNROLL
      for (Words& word : high) word = maker.flipped(word);
    }
    NYBBLE_UNROLL
    for (int block = 0; block < kRunBlocks; ++block) {
      if (first + block == blocks) return;
      Words quads[kQuads];
      NYBBLE_UNROLL
      for (int q = 0; q < kQuads; ++q) {
        const int word = block * kBits + q / kPlanes;
        if (q % kPlanes == 0 && word % 4 == 0) {
          NYBBLE_UNROLL
          for (int i = 0; i < 4; ++i) low[i] = early[i];
          if (--runs_left > 0) [[likely]]
            values.template read<kWays>(early);
        }
        if (q % kPlanes == 0) low[word % 4] = maker.flipped(low[word % 4]);
        quads[q] = maker.quad(low[word % 4], high + block * kHighBits, q);
      }
      take(quads);
    }
  }
}

// An array of make<layout>() for each row of kWordLayouts, made at compile time.
template <class Make>
consteval auto for_each_layout(Make make) {
  return [&]<size_t... kRows>(std::index_sequence<kRows...>) {
    return std::array{make.template operator()<kWordLayouts[kRows]>()...};
  }(std::make_index_sequence<kWordLayouts.size()>());
}

NYBBLE_SIMD_END
