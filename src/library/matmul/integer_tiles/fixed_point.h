// Activations in fixed point, and what multiplies them. For *.simd.cc files.
#pragma once

#include "library/matmul/integer_tiles/kernels.h"
#include "library/matmul/operands/limb_rounding.h"
#include "library/simd/byte_products.h"

NYBBLE_SIMD_BEGIN

// Lanes hold four bytes, or two halves if products of whole bytes could saturate.
template <bool kHasSignedWeights, bool kIsExact, bool kSplitsBlocks, bool kHasOffset = true>
struct FixedPoint {
  static constexpr bool kHalves = kHasSignedWeights && !kHasByteDots;
  static constexpr bool kExact = kIsExact;
  static constexpr bool kCorrects = kHasOffset;
  static constexpr int kLimbs = !kExact ? 1 : kHalves ? 2 : 3;
  static constexpr int kSteps = kHalves ? 2 * kQuads : kQuads;
  // The parts of a block that are scaled on their own.
  static constexpr int kParts = kSplitsBlocks ? 2 : 1;
  static constexpr int kPartSteps = kSteps / kParts;
  static constexpr uint32_t kSign = kHasSignedWeights ? 0x80808080 : 0;
  // The same words, so that kernels with and without an offset share the code that makes them.
  using Rounder = FixedPoint<kHasSignedWeights, kIsExact, kSplitsBlocks>;

  // The words of a block.
  static constexpr int limb_word(int limb, int step) { return step * kLimbs + limb; }
  static constexpr int correction_word(int limb, int part) {
    return limb_word(limb, kSteps + part);
  }
  static constexpr int sum_word(int part) { return correction_word(0, kParts) + part; }
  static constexpr int kStepWord = sum_word(kParts);
  static constexpr int kRepeatsWord = kStepWord + 1;
  static constexpr int kWords = kRepeatsWord + (kExact ? 1 : 0);

  // What step `step` multiplies, from the quads of its block.
  NYBBLE_INLINE static Words weights_of(const Words* quads, int step) {
    if constexpr (!kHalves) return quads[step];
    const auto halves = as<Vec<uint16_t>>(quads[step / 2]);
    return as<Words>(as<Vec<int16_t>>(step % 2 == 0 ? halves << 8 : halves) >> 8);
  }

  NYBBLE_INLINE static Words add(Words sums, Words weights, Words activations) {
    if constexpr (kHalves) return sums + half_products(weights, activations);
    return add_products({sums}, weights, activations).lanes;
  }

  // In steps.
  NYBBLE_INLINE static Floats value_of(const Words* sums) {
    if constexpr (kHalves) {
      const Floats low = convert<float>(as<Integers>(sums[0]));
      if constexpr (!kExact) return low;
      return multiply_add(convert<float>(as<Integers>(sums[kLimbs - 1])), splat(0x1p8F), low);
    } else if constexpr (kExact) {
      return multiply_add(convert<float>(widen({sums[2]})), splat(0x1p16F),
                          convert<float>(widen({sums[0]}) + widen<8>({sums[1]})));
    } else {
      return convert<float>(widen({sums[0]}));
    }
  }

  NYBBLE_INLINE static Integers limb(Integers whole, int index) {
    if constexpr (!kExact) return whole;
    if constexpr (kHalves) return index == 0 ? whole & 0xff : whole >> 8;
    return limb_of(whole, index);
  }

  // From the j-th activation of each block in values[j], where 24 bits leave what they lost.
  // Gives the greatest of that for each block.
  static Floats round_blocks(Floats* values, const WordFormat& format, Words* words) {
    constexpr int kInLane = kHalves ? 2 : 4;
    constexpr int kLaneBits = 32 / kInLane;
    Floats greatest{};
    NYBBLE_UNROLL
    for (int j = 0; j < kBlock; ++j) greatest = maximum(greatest, magnitude(values[j]));
    const Rounding<kExact ? 24 : kLaneBits> rounding(greatest);
    const int spacing = format.layout().spacing();
    const Words offsets = splat(kHalves ? 0x00010001U * ((format.offset - 128) & 0xffff)
                                        : (0x01010101U * format.offset) ^ kSign);
    greatest = Floats{};
    for (int part = 0; part < kParts; ++part) {
      Words offset_sums[kLimbs] = {};
      Integers sum{};
      for (int step = part * kPartSteps; step < (part + 1) * kPartSteps; ++step) {
        const int quad = kHalves ? step / 2 : step;
        Floats* const first = values + place_of(spacing, quad, 0);
        Words lanes[kLimbs] = {};
        NYBBLE_UNROLL
        for (int i = 0; i < kInLane; ++i) {
          Floats& value = first[(kHalves ? 2 * i + step % 2 : i) * spacing];
          Floats lost = value;
          const Integers whole = rounding.take(lost);
          if constexpr (kExact) greatest = maximum(greatest, magnitude(value = lost));
          sum += whole;
          NYBBLE_UNROLL
          for (int l = 0; l < kLimbs; ++l)
            lanes[l] |= (as<Words>(limb(whole, l)) & ((1U << kLaneBits) - 1)) << kLaneBits * i;
        }
        NYBBLE_UNROLL
        for (int l = 0; l < kLimbs; ++l) {
          store(words + limb_word(l, step), lanes[l]);
          offset_sums[l] = add(offset_sums[l], offsets, lanes[l]);
        }
      }
      for (int l = 0; l < kLimbs; ++l) {
        const Words sums = offset_sums[l];
        store(words + correction_word(l, part),
              kHalves || kHasByteDots ? -sums : as<Words>(-as<Vec<uint16_t>>(sums)));
      }
      store(words + sum_word(part), convert<float>(sum) * rounding.step);
    }
    store(words + kStepWord, rounding.step * format.step);
    return greatest;
  }

  // From a vector for each word to the words of each block. What a store has too many is
  // overwritten.
  static void store_blocks(const Words* words, uint32_t* out) {
    for (int first = (kWords - 1) / kWidth * kWidth; first >= 0; first -= kWidth) {
      Words square[kWidth];
      NYBBLE_UNROLL
      for (int i = 0; i < kWidth; ++i) square[i] = words[std::min(first + i, kWords - 1)];
      transpose(square);
      NYBBLE_UNROLL
      for (int block = 0; block < kWidth; ++block)
        store(out + block * kWords + first, square[block]);
    }
  }

  // For spans, each word stays a vector with a block in each lane, and all repeat if one does.
  template <bool kForSpans>
  static void arrange(const FixedRow& row) {
    const auto store_words = [](const Words* words, uint32_t* out) __attribute__((always_inline)) {
      if constexpr (!kForSpans) return store_blocks(words, out);
      std::memcpy(out, words, kWords * sizeof(Words));
    };
    uint32_t* out = row.words;
    for (int64_t first = 0; first < row.count; first += kWidth * kBlock, out += kWidth * kWords) {
      Floats values[kBlock];
      const bool is_whole = first + kWidth * kBlock <= row.count;
      for (int j = 0; j < kBlock; j += kWidth) {
        Floats square[kWidth];
        NYBBLE_UNROLL
        for (int lane = 0; lane < kWidth; ++lane) {
          const int64_t k = first + lane * kBlock + j;
          square[lane] = is_whole
                             ? load(row.activations + k)
                             : load_some(row.activations + std::min(k, row.count), row.count - k);
        }
        transpose(square);
        NYBBLE_UNROLL
        for (int i = 0; i < kWidth; ++i) values[j + i] = square[i];
      }
      Words words[kWords];
      const Floats lost = round_blocks(values, row.format, words);
      const float most_lost = greatest_lane(lost);
      if constexpr (kExact)
        words[kRepeatsWord] = as<Words>((kForSpans ? splat(most_lost) : lost) > row.tolerance);
      store_words(words, out);
      if (!kExact || most_lost <= row.tolerance) continue;
      round_blocks(values, row.format, words);
      store_words(words, out + row.remainders);
    }
  }
};

// Layouts that have no choice about halves get one type, and so share their kernels.
template <WordLayout kLayout, bool kExact, bool kSplits>
using FixedPointFor =
    FixedPoint<kLayout.fills_bytes && (kDotsAreSigned || !kHasByteDots), kExact,
               kLayout.least_group() < kBlock && (kSplits || !kLayout.sums_blocks()),
               kLayout.has_offset>;

NYBBLE_SIMD_END
