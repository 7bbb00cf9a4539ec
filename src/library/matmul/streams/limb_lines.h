// Limbs against weights that are contiguous along the columns. For *.simd.cc files.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "base/arithmetic.h"
#include "library/matmul/operands/limb_rounding.h"
#include "library/matmul/streams/stream_loops.h"
#include "library/simd/byte_products.h"

NYBBLE_SIMD_BEGIN

using Pairs = Vec<uint16_t>;

// Within each 16 bytes: the even or the odd words of one vector, and then of another.
template <int kOdd>
struct AlternateWords {
  static constexpr int lane(int i) { return i / 2 % 2 * kWidth + i / 4 * 4 + i % 2 * 2 + kOdd; }
};

constexpr int kBlockLines = 32;

// The activations of some lines, with one step.
template <int kLimbs>
struct LimbBlock {
  // Leaves the remainders in `values`, and gives the greatest of them.
  NYBBLE_INLINE float take(Floats* values, const Codes& codes) {
    Floats greatest{};
    for (int v = 0; v < kBlockLines / kWidth; ++v)
      greatest = maximum(greatest, magnitude(values[v]));
    const Rounding<8 * kLimbs> rounding(splat(greatest_lane(greatest)));
    Integers sums[kLimbs] = {};
    Integers sizes[kLimbs] = {};
    Integers sum{};
    greatest = Floats{};
    for (int v = 0; v < kBlockLines / kWidth; ++v) {
      const Integers whole = rounding.take(values[v]);
      greatest = maximum(greatest, magnitude(values[v]));
      sum += whole;
      NYBBLE_UNROLL
      for (int l = 0; l < kLimbs; ++l) {
        const Integers limb = limb_of(whole, l);
        store(&limbs[l][v * kWidth], convert<int8_t>(limb));
        sums[l] += limb;
        sizes[l] += limb < 0 ? -limb : limb;
      }
    }
    fits = true;
    for (int l = 0; l < kLimbs; ++l) {
      const int32_t total = sum_lanes(sums[l]);
      corrections[l] = -total * codes.offset;
      // The most that any weights could make of these limbs.
      const int32_t most = (sum_lanes(sizes[l]) * (codes.highest + codes.offset) +
                            std::abs(total * (codes.highest - codes.offset))) /
                           2;
      fits = fits && most <= kMostSum;
    }
    step = rounding.step[0] * codes.step;
    activation_sum = static_cast<float>(sum_lanes(sum)) * rounding.step[0];
    return greatest_lane(greatest);
  }

  // With this margin the three limbs' sums together fit 32 bits.
  static constexpr int32_t kMostSum = 32600;

  uint8_t limbs[kLimbs][kBlockLines];
  uint16_t corrections[kLimbs];
  float step;
  float activation_sum;
  bool fits;  // Whether sums of 16 bits are safe. They always are for half a block.
};

// Two lines are interleaved byte by byte, so that a lane of 16 bits sums one column.
template <class Planes, int kLimbs>
class LimbLines {
 public:
  static constexpr int kColumns = kVectorBytes * Planes::kCount;

  static int column_of_total(int total) {
    const int lane = total % kWidth;
    const int vector = total / kWidth;
    const int byte = lane / 4 * 16 + vector / Planes::kCount * 4 + lane % 4;
    return byte * Planes::kCount + vector % Planes::kCount;
  }

  static void multiply(const LineJob& job) {
    Floats values[kBlockLines / kWidth];
    for (int v = 0; v < kBlockLines / kWidth; ++v) {
      const int count = std::clamp<int64_t>(job.lines - v * kWidth, 0, kWidth);
      values[v] = count == 0 ? Floats{} : load_first(job.activations + v * kWidth, count);
    }
    LimbBlock<kLimbs> blocks[2];
    const bool repeats = blocks[0].take(values, *job.codes) > job.tolerance;
    if (repeats) blocks[1].take(values, *job.codes);
    if (!blocks[0].fits || (repeats && !blocks[1].fits)) return multiply_halves(job);
    multiply_block(job, blocks[0]);
    if (repeats) multiply_block(job, blocks[1]);
  }

 private:
  static constexpr int kTurns = kBlockLines / kLineStreams;
  static constexpr int kPairs = kLineStreams / 2;
  using Sums = Pairs[2 * Planes::kCount][kLimbs];

  static void multiply_halves(const LineJob& job) {
    LineJob half = job;
    half.lines = kBlockLines / 2;
    multiply(half);
    half.weights += half.lines * job.line_bytes;
    half.activations += half.lines;
    half.lines = job.lines - half.lines;
    multiply(half);
  }

  // What a pass over kLineStreams lines needs.
  struct Pass {
    Words factors[kPairs][kLimbs];
    Sums corrections;
    const LineJob* job;
    const LimbBlock<kLimbs>* block;
    const std::byte* weights;
    int64_t stride;
    const std::byte* scales_to_fetch;
    bool is_first;
  };

  static void multiply_block(const LineJob& job, const LimbBlock<kLimbs>& block) {
    Pass pass;
    pass.job = &job;
    pass.block = &block;
    for (int p = 0; p < 2 * Planes::kCount; ++p) {
      NYBBLE_UNROLL
      for (int l = 0; l < kLimbs; ++l) pass.corrections[p][l] = splat(block.corrections[l]);
    }
    // Each stream takes consecutive lines in turn, since memory delivers long runs faster. A last
    // short pass reaches back to earlier lines, with limbs of zero.
    const int64_t turns = job.lines / kLineStreams;
    const int64_t passes = ceil_div(job.lines, kLineStreams);
    for (int64_t turn = 0; turn < passes; ++turn) {
      const bool is_short = turn == turns;
      const int64_t first = is_short ? job.lines - kLineStreams : turn;
      const int64_t apart = is_short ? 1 : turns;
      const auto limb = [&](int l, int stream) {
        const int64_t line = first + stream * apart;
        return is_short && line < turns * kLineStreams ? uint8_t{0} : block.limbs[l][line];
      };
      NYBBLE_UNROLL
      for (int i = 0; i < kPairs; ++i) {
        for (int l = 0; l < kLimbs; ++l) {
          pass.factors[i][l] = as<Words>(splat<uint16_t>(limb(l, 2 * i) | limb(l, 2 * i + 1) << 8));
        }
      }
      pass.weights = job.weights + first * job.line_bytes;
      pass.stride = apart * job.line_bytes;
      pass.scales_to_fetch = job.scales + turn * job.columns * job.scale_bytes / kTurns;
      pass.is_first = turn == 0;
      const bool is_last = turn + 1 == passes;
      run_pass(pass, is_last ? sweep<true> : sweep<false>, is_last ? job.lines - first : 1);
    }
  }

  // The next pass will start `lines_on` further.
  template <class Sweep>
  static void run_pass(const Pass& pass, Sweep sweep, int64_t lines_on) {
    const LineJob& job = *pass.job;
    const int64_t bytes = job.columns / Planes::kCount;
    const int64_t steps = bytes / kVectorBytes;
    const bool is_narrow = bytes < 2 * kLinePrefetch;
    // These fetch further along their own lines, and the others from the next.
    const int64_t early = is_narrow ? 0 : steps - kLinePrefetch / kVectorBytes;
    const int64_t next = is_narrow ? kBlockLines * job.line_bytes
                                   : lines_on * job.line_bytes - bytes + kLinePrefetch;
    if (early > 0) sweep(pass, 0, early, 0, kLinePrefetch);
    sweep(pass, early, steps - early, early * kVectorBytes, next);
    if (bytes % kVectorBytes != 0) sweep(pass, steps, 1, bytes - kVectorBytes, next);
  }

  // Takes `count` steps from `byte` on. The last pass of a block also adds the sums to the totals,
  // so that memory is never idle.
  template <bool kIsLast>
  static void sweep(const Pass& pass, int64_t step, int64_t count, int64_t byte, int64_t ahead) {
    const LineJob& job = *pass.job;
    const Codes codes = *job.codes;  // Stores cannot alias a copy.
    const int64_t stride = pass.stride;
    const int64_t scale_step = job.scale_bytes * (kColumns / kTurns);
    const std::byte* scale_to_fetch = pass.scales_to_fetch + step * scale_step;
    const std::byte* weights = pass.weights + byte;
    Sums* sums = reinterpret_cast<Sums*>(job.scratch) + step;
    int64_t fetched_lines = 0;
    for (; count > 0; --count, ++step, ++sums, byte += kVectorBytes, weights += kVectorBytes) {
      for (int half = 0; half < ceil_div(2 * kVectorBytes, kCacheLine); ++half) {
        const std::byte* const soon = opaque_scalar(weights + ahead + fetched_lines);
        NYBBLE_UNROLL
        for (int i = 0; i < kLineStreams / 2; ++i) __builtin_prefetch(soon + i * stride);
        fetched_lines ^= kLineStreams / 2 * stride;
      }
      __builtin_prefetch(scale_to_fetch += scale_step);
      const Sums& before = *opaque_scalar(pass.is_first ? &pass.corrections : sums);
      if constexpr (kIsLast) {
        const int64_t column = byte * Planes::kCount;
        float* const totals = job.totals + step * kColumns;
        float decoded[kColumns];
        const float* const scales = decode_scales(
            job.scale_type, job.scales + column * job.scale_bytes, kColumns, codes, decoded);
        Floats numbers[4][Planes::kCount];
        NYBBLE_UNROLL
        for (int quarter = 0; quarter < 4; ++quarter) deal(scales, quarter, numbers[quarter]);
        add_lines(pass, weights, stride, codes, before,
                  [&](int p, const Pairs* limbs) __attribute__((always_inline)) {
                    finish(p, limbs, pass.block->step, numbers, totals);
                  });
        if (job.biases != nullptr)
          add_biases(job.biases + column, pass.block->activation_sum, totals);
      } else {
        add_lines(pass, weights, stride, codes, before,
                  [&](int p, const Pairs* limbs) __attribute__((always_inline)) {
                    NYBBLE_UNROLL
                    for (int l = 0; l < kLimbs; ++l) (*sums)[p][l] = limbs[l];
                  });
      }
    }
  }

  // Calls take(p, sums of each limb) for each plane of the lower interleaved bytes, then the upper.
  template <class Take>
  NYBBLE_INLINE static void add_lines(const Pass& pass, const std::byte* weights, int64_t stride,
                                      const Codes& codes, const Sums& before, const Take& take) {
    // Lines tend to share a set of the cache, so each is read only once.
    const std::byte* const fours[2] = {opaque_scalar(weights), opaque_scalar(weights + 4 * stride)};
    Words pairs[2][kPairs];
    NYBBLE_UNROLL
    for (int i = 0; i < kPairs; ++i) {
      const Bytes first = opaque(load_as<Bytes>(fours[i / 2] + i % 2 * 2 * stride));
      const Bytes second = opaque(load_as<Bytes>(fours[i / 2] + (i % 2 * 2 + 1) * stride));
      pairs[0][i] = opaque(interleave(first, second, 0));
      pairs[1][i] = opaque(interleave(first, second, 1));
    }
    NYBBLE_UNROLL
    for (int p = 0; p < 2 * Planes::kCount; ++p) {
      Pairs sums[kLimbs];
      keep_order();
      NYBBLE_UNROLL
      for (int i = 0; i < kPairs; ++i) {
        const Words plane = Planes::plane(pairs[p / Planes::kCount][i], codes, p % Planes::kCount);
        NYBBLE_UNROLL
        for (int l = 0; l < kLimbs; ++l) {
          sums[l] =
              opaque((i == 0 ? before[p][l] : sums[l]) + pair_products(plane, pass.factors[i][l]));
        }
      }
      take(p, sums);
    }
  }

  NYBBLE_INLINE static void finish(int p, const Pairs* limbs, float step,
                                   const Floats (*scales)[Planes::kCount], float* totals) {
    NYBBLE_UNROLL
    for (int upper = 0; upper < 2; ++upper) {
      Integers sum = as<Integers>(interleave(Pairs{}, limbs[kLimbs - 1], upper));
      if constexpr (kLimbs == 1) {
        sum >>= 16;
      } else {
        sum += add_halves<0, 8>(interleave(limbs[0], limbs[1], upper));
      }
      const int quarter = p / Planes::kCount * 2 + upper;
      float* const total = totals + (quarter * Planes::kCount + p % Planes::kCount) * kWidth;
      const Floats scale = scales[quarter][p % Planes::kCount];
      store(total, multiply_add(convert<float>(sum) * step, scale, load(total)));
    }
  }

  NYBBLE_INLINE static void add_biases(const float* biases, float activation_sum, float* totals) {
    for (int quarter = 0; quarter < 4; ++quarter) {
      Floats numbers[Planes::kCount];
      deal(biases, quarter, numbers);
      NYBBLE_UNROLL
      for (int p = 0; p < Planes::kCount; ++p, totals += kWidth) {
        store(totals, multiply_add(splat(activation_sum), numbers[p], load(totals)));
      }
    }
  }

  // Puts a quarter of a step's numbers in the order of its totals.
  NYBBLE_INLINE static void deal(const float* from, int quarter, Floats* planes) {
    constexpr int kCount = Planes::kCount;
    NYBBLE_UNROLL
    for (int p = 0; p < kCount; ++p) {
      planes[p] = opaque(load_runs<Floats>(from + (quarter * kCount + p) * 4, 64 * kCount));
    }
    NYBBLE_UNROLL
    for (int round = 1; round < kCount; round *= 2) {
      Floats next[kCount];
      NYBBLE_UNROLL
      for (int p = 0; p < kCount / 2; ++p) {
        next[p] = shuffle<AlternateWords<0>>(planes[2 * p], planes[2 * p + 1]);
        next[kCount / 2 + p] = shuffle<AlternateWords<1>>(planes[2 * p], planes[2 * p + 1]);
      }
      NYBBLE_UNROLL
      for (int p = 0; p < kCount; ++p) planes[p] = next[p];
    }
  }
};

NYBBLE_SIMD_END
