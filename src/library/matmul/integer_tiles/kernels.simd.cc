#include "library/matmul/integer_tiles/kernels.h"

#include "library/matmul/integer_tiles/fixed_point.h"
#include "library/matmul/words/quads.h"

NYBBLE_SIMD_BEGIN
namespace {

constexpr int kTileVectors = 2;
template <class Fixed>
constexpr int kTileRows = Fixed::kLimbs == 1 ? kRegisters / 4 : kRegisters / 8;

// Adds the products of one block to totals[row * total_stride + column].
template <class Fixed, int kRows, int kVectors, class Weights>
NYBBLE_INLINE void multiply_block(const IntegerStrip& job, const uint32_t* activations,
                                  const Weights& weights, int64_t column, int64_t block,
                                  float* totals, int64_t total_stride) {
  const uint32_t* rows[kRows];
  NYBBLE_UNROLL
  for (int r = 0; r < kRows; ++r) rows[r] = opaque_scalar(activations + r * job.row_stride);
  NYBBLE_UNROLL
  for (int part = 0; part < Fixed::kParts; ++part) {
    Words sums[kRows][kVectors][Fixed::kLimbs];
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
          const Words factor = splat(rows[r][Fixed::limb_word(l, step)]);
          NYBBLE_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            Words& sum = sums[r][v][l];
            if (i == 0) sum = splat(rows[r][Fixed::correction_word(l, part)]);
            // Left to itself, the compiler reorders the additions and runs out of registers.
            sum = opaque(Fixed::add(sum, lanes[v], factor));
          }
        }
      }
    }
    const int64_t number = job.groups[2 * block + part] * job.number_stride + column;
    const auto finish = [&]<bool kHasBias>() __attribute__((always_inline)) {
      NYBBLE_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Floats step = as<Floats>(splat(rows[r][Fixed::kStepWord]));
        const Floats sum = as<Floats>(splat(rows[r][Fixed::sum_word(part)]));
        NYBBLE_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          float* const place = totals + r * total_stride + v * kWidth;
          Floats total = multiply_add(Fixed::value_of(sums[r][v]) * step,
                                      load(job.scales + number + v * kWidth), load(place));
          if (kHasBias) total = multiply_add(sum, load(job.biases + number + v * kWidth), total);
          store(place, total);
        }
      }
    };
    if (job.biases == nullptr) {
      finish.template operator()<false>();
    } else {
      finish.template operator()<true>();
    }
  }
}

// For one row and one vector of columns, after their block.
template <class Fixed>
[[gnu::noinline]] void multiply_remainder(const IntegerStrip& job, const uint32_t* activations,
                                          const Words* unpacked, int64_t column, int64_t block,
                                          float* total) {
  const auto weights = [&](int /*vector*/, int step)
                           __attribute__((always_inline)) { return unpacked[step]; };
  multiply_block<Fixed, 1, 1>(job, activations + job.remainders, weights, column, block, total, 0);
}

template <class Fixed, int kRows>
void multiply_tile(IntegerStrip& shared, int64_t row, int64_t column) {
  const IntegerStrip job = shared;  // Stores cannot alias a copy.
  Lookahead ahead = job.ahead;
  const int64_t vector_stride = job.words.blocks * Fixed::kSteps;
  const Words* unpacked =
      reinterpret_cast<const Words*>(job.unpacked) + column / kWidth * vector_stride;
  constexpr int kStride = kTileVectors * kWidth;
  alignas(64) float totals[kRows * kStride];
  float* const results = job.totals + row * job.total_stride + column;
  NYBBLE_UNROLL
  for (int r = 0; r < kRows; ++r)
    std::memcpy(totals + r * kStride, results + r * job.total_stride, kStride * sizeof(float));
  for (int64_t block = 0; block < job.words.blocks; ++block, unpacked += Fixed::kSteps) {
    ahead.fetch<Fixed::kSteps * kWidth / 32>();
    const uint32_t* const activations =
        job.activations + row * job.row_stride + Fixed::first_word(block);
    const auto weights = [&](int vector, int step) __attribute__((always_inline)) {
      return unpacked[vector * vector_stride + step];
    };
    multiply_block<Fixed, kRows, kTileVectors>(job, activations, weights, column, block,
                                               opaque_scalar(&totals[0]), kStride);
    NYBBLE_UNROLL
    for (int r = 0; r < (Fixed::kExact ? kRows : 0); ++r) {
      const uint32_t* const own = activations + r * job.row_stride;
      if (own[Fixed::kRepeatsWord] == 0) [[likely]]
        continue;
      for (int v = 0; v < kTileVectors; ++v) {
        multiply_remainder<Fixed>(shared, own, unpacked + v * vector_stride, column + v * kWidth,
                                  block, totals + r * kStride + v * kWidth);
      }
    }
  }
  NYBBLE_UNROLL
  for (int r = 0; r < kRows; ++r)
    std::memcpy(results + r * job.total_stride, totals + r * kStride, kStride * sizeof(float));
  shared.ahead = ahead;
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
void multiply_row(const IntegerStrip& shared) {
  const IntegerStrip job = shared;
  Lookahead ahead = job.ahead;
  for (int64_t column = 0; column < job.words.columns; column += kWidth) {
    Floats total = load(job.totals + column);
    const auto take = [&](int64_t block, const Words* quads) __attribute__((always_inline)) {
      ahead.fetch<std::max(kLayout.bits * kWidth / 16, 1)>();
      const uint32_t* const activations = job.activations + Fixed::first_word(block);
      const auto weights = [&](int /*vector*/, int step) __attribute__((always_inline)) {
        return Fixed::weights_of(quads, step);
      };
      const uint32_t* own = activations;
      do {
        multiply_block<Fixed, 1, 1>(job, own, weights, column, block,
                                    reinterpret_cast<float*>(&total), 0);
        own = Fixed::kExact && own == activations && own[Fixed::kRepeatsWord] != 0
                  ? own + job.remainders
                  : nullptr;
      } while (own != nullptr);
    };
    for_each_block<kLayout>(job.words, column, Fixed::kSign, take);
    store(job.totals + column, total);
  }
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
    for_each_block<kLayout>(words, column, Fixed::kSign,
                            [&](int64_t /*block*/, const Words* quads)
                                __attribute__((always_inline)) {
                                  store_block<Fixed>(quads, unpacked);
                                  unpacked += Fixed::kSteps * kWidth;
                                });
  }
}

template <class Fixed>
void pack(const WordBlock& words, const float* lines, int64_t stride, uint32_t* unpacked) {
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
    store_block<Fixed>(quads, unpacked + column * words.blocks * Fixed::kSteps);
  }
}

template <WordLayout kLayout, bool kExact, bool kSplits>
consteval IntegerKernels kernels_of() {
  constexpr bool kHalves = kLayout.fills_bytes && !kHasVnni;
  // Layouts that have no choice share their kernels.
  constexpr bool kSplitsBlocks =
      kLayout.least_group() < kBlock && (kSplits || !kLayout.sums_blocks());
  using Fixed = FixedPoint<kHalves, kExact, kSplitsBlocks>;
  using Any = FixedPoint<kHalves, false, false>;
  constexpr double kCyclesPerOp = (kWidth == 16 ? 0.5 : 0.29) / (kBlock * kWidth);
  constexpr int kOps =
      Fixed::kLimbs * ((kHasVnni ? 1 : 2) * Fixed::kSteps + 2 * Fixed::kParts) + 2 * Fixed::kParts;
  constexpr int kUnpackOps = 40 + (kLayout.high_bits > 0 ? 32 : 0) + (kHalves ? 32 : 0);
  return {.lanes = kWidth,
          .tile_rows = kTileRows<Fixed>,
          .tile_columns = kTileVectors * kWidth,
          .row_cycles = kOps * kCyclesPerOp,
          .unpack_cycles = kUnpackOps * kCyclesPerOp,
          .activation_words = Fixed::kWords,
          .weight_words = Fixed::kSteps * kWidth,
          .arrange = Fixed::arrange,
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
  return kAll[choice.layout][(choice.is_exact ? 2 : 0) + (choice.has_halves ? 1 : 0)];
}

NYBBLE_SIMD_END
