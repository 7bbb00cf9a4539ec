#include "library/matmul/integer_tiles/kernels.h"

#include "library/matmul/integer_tiles/fixed_point.h"
#include "library/matmul/words/quads.h"

NYBBLE_SIMD_BEGIN
namespace {

constexpr int kTileVectors = 2;
template <class Fixed>
constexpr int kTileRows = Fixed::kLimbs == 1 ? kRegisters / 4 : kRegisters / 8;

// Where the numbers of a block's columns are.
struct Numbers {
  const float* scales;
  const float* biases;
  const int32_t* places;
};

// Adds the products of one block to totals[row][vector].
template <class Fixed, int kRows, int kVectors, class Weights>
NYBBLE_INLINE void multiply_block(const uint32_t* const* rows, const Weights& weights,
                                  const Numbers& numbers, Floats* totals) {
  // A lone sum of byte dots would wait for itself.
  constexpr int kChains = kHasByteDots && kRows * kVectors == 1 && Fixed::kParts == 1 ? 2 : 1;
  NYBBLE_UNROLL
  for (int part = 0; part < Fixed::kParts; ++part) {
    Words chains[kChains][kRows][kVectors][Fixed::kLimbs];
    NYBBLE_UNROLL
    for (int i = 0; i < Fixed::kPartSteps; ++i) {
      const int step = part * Fixed::kPartSteps + i;
      Words lanes[kVectors];
      NYBBLE_UNROLL
      for (int v = 0; v < kVectors; ++v) lanes[v] = weights(v, step);
      NYBBLE_UNROLL
      for (int r = 0; r < kRows; ++r) {
        NYBBLE_UNROLL
        for (int l = 0; l < Fixed::kLimbs; ++l) {
          const Words factor = splat_word(rows[r], Fixed::limb_word(l, step));
          const Words start =
              splat(Fixed::kCorrects ? rows[r][Fixed::correction_word(l, part)] : 0);
          NYBBLE_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            Words& sum = chains[i % kChains][r][v][l];
            if (i < kChains) sum = i == 0 ? start : Words{};
            // Left to itself, the compiler reorders the additions and runs out of registers.
            sum = in_order(Fixed::add(sum, lanes[v], factor));
          }
        }
      }
    }
    auto& sums = chains[0];
    if constexpr (kChains > 1) {
      NYBBLE_UNROLL
      for (int l = 0; l < Fixed::kLimbs; ++l) sums[0][0][l] += chains[1][0][0][l];
    }
    const int64_t place = numbers.places[part];
    const auto finish = [&]<bool kHasBias>() __attribute__((always_inline)) {
      NYBBLE_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Floats step = as<Floats>(splat(rows[r][Fixed::kStepWord]));
        const Floats sum = as<Floats>(splat(rows[r][Fixed::sum_word(part)]));
        NYBBLE_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          Floats total = totals[r * kVectors + v];
          if (kHasBias) total = multiply_add(sum, load(numbers.biases + place + v * kWidth), total);
          totals[r * kVectors + v] = multiply_add(Fixed::value_of(sums[r][v]) * step,
                                                  load(numbers.scales + place + v * kWidth), total);
        }
      }
    };
    if (numbers.biases == nullptr) {
      finish.template operator()<false>();
    } else {
      finish.template operator()<true>();
    }
  }
}

NYBBLE_INLINE Numbers numbers_of(const IntegerStrip& job, int64_t column) {
  const int64_t first = column / kWidth * job.number_vector_stride;
  return {job.scales + first, job.biases != nullptr ? job.biases + first : nullptr,
          job.number_places};
}

// What a row lost of a block, against the columns of a tile.
template <class Fixed>
[[gnu::noinline]] void multiply_remainder(const uint32_t* remainder, const Words* unpacked,
                                          Numbers numbers, Floats* totals) {
  const auto weights = [&](int vector, int step) __attribute__((always_inline)) {
    return unpacked[vector * Fixed::kSteps + step];
  };
  multiply_block<Fixed, 1, kTileVectors>(&remainder, weights, numbers, totals);
}

template <class Fixed, int kRows>
[[gnu::noinline]] void multiply_tile(IntegerStrip& job, int64_t row, int64_t column) {
  Floats totals[kRows * kTileVectors];
  const uint32_t* rows[kRows];
  NYBBLE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    rows[r] = job.activations + (row + r) * job.row_stride;
    std::memcpy(&totals[r * kTileVectors], job.totals + (row + r) * job.total_stride + column,
                kTileVectors * sizeof(Floats));
  }
  Numbers numbers = numbers_of(job, column);
  const Words* unpacked = reinterpret_cast<const Words*>(job.unpacked) +
                          column / kWidth * job.words.blocks * Fixed::kSteps;
  const Words* const end = unpacked + job.words.blocks * kTileVectors * Fixed::kSteps;
  for (; unpacked < end; unpacked += kTileVectors * Fixed::kSteps, numbers.places += 2) {
    job.ahead.fetch_all();
    const auto weights = [&](int vector, int step) __attribute__((always_inline)) {
      return unpacked[vector * Fixed::kSteps + step];
    };
    multiply_block<Fixed, kRows, kTileVectors>(rows, weights, numbers, opaque_scalar(&totals[0]));
    NYBBLE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      if (Fixed::kExact && rows[r][Fixed::kRepeatsWord] != 0) [[unlikely]]
        multiply_remainder<Fixed>(rows[r] + job.remainders, unpacked, numbers,
                                  &totals[r * kTileVectors]);
      rows[r] = opaque_scalar(rows[r] + Fixed::kWords);
    }
  }
  NYBBLE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    std::memcpy(job.totals + (row + r) * job.total_stride + column, &totals[r * kTileVectors],
                kTileVectors * sizeof(Floats));
  }
}

// The rows from `row` on, in tiles of kRows and then in smaller ones.
template <class Fixed, int kRows>
void multiply_rows(IntegerStrip& job, int64_t row, int64_t column) {
  for (; row + kRows <= job.rows; row += kRows) multiply_tile<Fixed, kRows>(job, row, column);
  if constexpr (kRows > 1) multiply_rows<Fixed, kRows / 2>(job, row, column);
}

template <class Fixed>
void multiply_tiles(const IntegerStrip& shared) {
  IntegerStrip job = shared;
  for (int64_t column = 0; column < job.words.columns; column += kTileVectors * kWidth)
    multiply_rows<Fixed, kTileRows<Fixed>>(job, 0, column);
}

template <WordLayout kLayout, class Fixed>
void multiply_row(const IntegerStrip& job) {
  for (int64_t column = 0; column < job.words.columns; column += kWidth) {
    Floats total = load(job.totals + column);
    Numbers numbers = numbers_of(job, column);
    const uint32_t* activations = job.activations;
    const auto take = [&](const Words* quads) __attribute__((always_inline)) {
      const auto weights = [&](int /*vector*/, int step) __attribute__((always_inline)) {
        return Fixed::weights_of(quads, step);
      };
      multiply_block<Fixed, 1, 1>(&activations, weights, numbers, &total);
      if (Fixed::kExact && activations[Fixed::kRepeatsWord] != 0) [[unlikely]] {
        const uint32_t* const remainder = activations + job.remainders;
        multiply_block<Fixed, 1, 1>(&remainder, weights, numbers, &total);
      }
      activations += Fixed::kWords;
      numbers.places += 2;
    };
    for_each_block<kLayout, false>(job.words, column, Fixed::kSign, take);
    store(job.totals + column, total);
  }
}

// The vectors of a tile lie side by side in each block.
template <class Fixed>
NYBBLE_INLINE int64_t first_unpacked(const WordBlock& words, int64_t column) {
  const int64_t in_tile = column % (kTileVectors * kWidth);
  return ((column - in_tile) * words.blocks + in_tile) * Fixed::kSteps;
}

template <class Fixed>
NYBBLE_INLINE void store_block(const Words* quads, uint32_t* out) {
  NYBBLE_UNROLL
  for (int step = 0; step < Fixed::kSteps; ++step)
    store(out + step * kWidth, Fixed::weights_of(quads, step));
}

template <WordLayout kLayout, class Fixed>
void unpack(const WordBlock& shared, uint32_t* unpacked) {
  const WordBlock words = shared;
  for (int64_t column = 0; column < words.columns; column += kWidth) {
    uint32_t* out = unpacked + first_unpacked<Fixed>(words, column);
    for_each_block<kLayout>(words, column, Fixed::kSign,
                            [&](const Words* quads) __attribute__((always_inline)) {
                              store_block<Fixed>(quads, out);
                              out += kTileVectors * Fixed::kSteps * kWidth;
                            });
  }
}

template <class Fixed>
void pack(const WordBlock& words, int64_t block, const float* lines, int64_t stride,
          uint32_t* unpacked) {
  const Floats inverse_step = splat(1 / words.format->step);
  const Floats offset = splat(0x1.8p23F + words.format->offset);
  const int spacing = words.format->layout().spacing();
  for (int64_t column = 0; column < words.columns; column += kWidth) {
    Words quads[kQuads] = {};
    NYBBLE_UNROLL
    for (int q = 0; q < kQuads; ++q) {
      const float* const first = lines + place_of(spacing, q, 0) * stride;
      NYBBLE_UNROLL
      for (int b = 0; b < 4; ++b) {
        const Floats code =
            multiply_add(load(first + b * spacing * stride + column), inverse_step, offset);
        quads[q] |= (as<Words>(code) & 0xff) << 8 * b;
      }
      quads[q] ^= Fixed::kSign;
    }
    store_block<Fixed>(quads, unpacked + first_unpacked<Fixed>(words, column) +
                                  block * kTileVectors * Fixed::kSteps * kWidth);
  }
}

template <WordLayout kLayout, bool kExact, bool kSplits>
consteval IntegerKernels kernels_of() {
  using Fixed = FixedPointFor<kLayout, kExact, kSplits>;
  using Any = FixedPoint<Fixed::kSign != 0, false, false>;
  constexpr double kCyclesPerOp = (kWidth == 16 ? 0.55 : 0.42) / (kBlock * kWidth);
  constexpr int kOps =
      Fixed::kLimbs * ((kHasByteDots ? 1 : 2) * Fixed::kSteps + 2 * Fixed::kParts) +
      2 * Fixed::kParts;
  constexpr int kUnpackOps = 40 + (kLayout.high_bits > 0 ? 32 : 0) + (Fixed::kHalves ? 32 : 0);
  return {.lanes = kWidth,
          .tile_rows = kTileRows<Fixed>,
          .tile_columns = kTileVectors * kWidth,
          .row_cycles = kOps * kCyclesPerOp,
          .unpack_cycles = kUnpackOps * kCyclesPerOp,
          .activation_words = Fixed::kWords,
          .weight_words = Fixed::kSteps * kWidth,
          .arrange = Fixed::Rounder::template arrange<false>,
          .unpack = unpack<kLayout, Any>,
          .pack = pack<Any>,
          .multiply_tiles = multiply_tiles<Fixed>,
          .multiply_row = multiply_row<kLayout, Fixed>};
}

}  // namespace

const IntegerKernels& integer_kernels(IntegerChoice choice) {
  static constexpr auto kAll = for_each_layout([]<WordLayout kLayout>() {
    return std::array{kernels_of<kLayout, false, false>(), kernels_of<kLayout, false, true>(),
                      kernels_of<kLayout, true, false>(), kernels_of<kLayout, true, true>()};
  });
  return kAll[choice.layout][choice.variant()];
}

NYBBLE_SIMD_END
