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

// Calls take(quads) for each block of the vector of columns from `column` on. `sign` is flipped
// too.
template <WordLayout kLayout, bool kMayHaveLines = true, class Take>
NYBBLE_INLINE void for_each_block(const WordBlock& job, int64_t column, uint32_t sign,
                                  const Take& take) {
  constexpr int kBits = kLayout.bits;
  constexpr int kHighBits = kLayout.high_bits;
  constexpr int kPlanes = 8 / kBits;
  constexpr int kRunBlocks = std::max(4 / (kHighBits > 0 ? kHighBits : kBits), 1);
  constexpr uint32_t kMask = 0x01010101U * ((1 << kBits) - 1);
  const int64_t blocks = job.blocks;
  int64_t runs_left = ceil_div(blocks * kBits, 4);
  Words room[2][kHeldWords];
  WordReader<kMayHaveLines && kHighBits == 0> values(job.values, column, runs_left, room[0]);
  WordReader<false> high_bits(job.high_bits, column, ceil_div(blocks * kHighBits, 4), room[1]);
  const Words flip = splat(job.format->flip ^ sign);
  const Bytes lookup = load_table(job.format->lookup.data()) ^ as<Bytes>(splat(sign));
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
      for (Words& word : high) word = opaque(word ^ flip);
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
        if (kLayout.has_offset && !kLayout.has_lookup && q % kPlanes == 0)
          low[word % 4] = opaque(low[word % 4] ^ flip);
        quads[q] = low[word % 4] >> q % kPlanes * kBits & kMask;
        if constexpr (kHighBits > 0) quads[q] |= high_bits_of<kLayout>(high + block * kHighBits, q);
        if constexpr (kLayout.has_lookup)
          quads[q] = as<Words>(look_up_bytes(lookup, as<Bytes>(quads[q])));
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
