// Limbs against weights that are contiguous along the depth. For *.simd.cc files.
#pragma once

#include "library/matmul/streams/limb_rounding.h"
#include "library/matmul/streams/stream_loops.h"
#include "library/simd/byte_products.h"

NYBBLE_SIMD_BEGIN

// Each lane takes one piece of a column, with a step of its own.
template <class Planes, int kLimbs>
struct LimbStep {
  // Pieces of two words halve the work that follows the products.
  static constexpr int kWords = Planes::kBits == 4 ? 2 : 1;
  static constexpr int kPiece = kWords * 32 / Planes::kBits;
  static constexpr int kPlanes = kWords * Planes::kCount;
  static constexpr int kBytes = kWords * kVectorBytes;
  static constexpr bool kOffsetsSums = true;
  // Half a step has pieces of one word, whose activations must fill a vector.
  static constexpr bool kHasHalves = kWords == 2 && kWidth <= 8;

  static constexpr int piece_of_lane(int lane) {
    return kWords == 1 ? lane : lane / 2 % 2 * (kWidth / 2) + lane / 4 * 2 + lane % 2;
  }

  template <int kWindow, bool kIsHalf>
  NYBBLE_INLINE Floats add_product(const std::byte* weights, const Codes& codes,
                                   const float* scales, Floats total) const {
    Words words[2] = {load_as<Words>(weights)};
    if constexpr (kWords == 2 && !kIsHalf) {
      const Words next = load_as<Words>(weights + kVectorBytes);
      words[1] = opaque(shuffle<AlternateWords<1>>(words[0], next));
      words[0] = opaque(shuffle<AlternateWords<0>>(words[0], next));
    }
    ByteSums sums[kLimbs] = {};
    NYBBLE_UNROLL
    for (int p = 0; p < (kIsHalf ? Planes::kCount : kPlanes); ++p) {
      const Words plane = Planes::plane(words[p / Planes::kCount], codes, p % Planes::kCount);
      NYBBLE_UNROLL
      for (int l = 0; l < kLimbs; ++l) sums[l] = add_products(sums[l], plane, limbs[p][l]);
    }
    Words sum = correction + as<Words>(widen(sums[0]));
    if constexpr (kLimbs == 3) {
      sum += as<Words>(widen<8>(sums[1])) + (as<Words>(widen(sums[2])) << 16);
    }
    return multiply_add(convert<float>(as<Integers>(sum)) * step,
                        look_up_floats<kWindow>(scales, groups), total);
  }

  template <int kWindow>
  NYBBLE_INLINE Floats add_bias(const float* biases, Floats total) const {
    return multiply_add(activation_sums, look_up_floats<kWindow>(biases, groups), total);
  }

  // From the j-th activation of each piece in values[j]. Gives the greatest that remains there.
  NYBBLE_INLINE float take(Floats* values, const Codes& codes) {
    Floats greatest{};
    for (int j = 0; j < kPiece; ++j) greatest = maximum(greatest, magnitude(values[j]));
    const Rounding<kLimbs> rounding(greatest);
    Words sum{};
    greatest = Floats{};
    for (int p = 0; p < kPlanes; ++p) {
      Floats* const first = values + p / Planes::kCount * (kPiece / kWords) + p % Planes::kCount;
      Words packed[kLimbs] = {};
      NYBBLE_UNROLL
      for (int b = 0; b < 4; ++b) {
        const Integers whole = rounding.take(first[b * Planes::kCount]);
        greatest = maximum(greatest, magnitude(first[b * Planes::kCount]));
        sum += as<Words>(whole);
        NYBBLE_UNROLL
        for (int l = 0; l < kLimbs; ++l)
          packed[l] |= (as<Words>(limb_of(whole, l)) & 0xff) << 8 * b;
      }
      NYBBLE_UNROLL
      for (int l = 0; l < kLimbs; ++l) limbs[p][l] = packed[l];
    }
    correction = -sum * static_cast<uint32_t>(codes.offset);
    step = rounding.step * codes.step;
    activation_sums = convert<float>(as<Integers>(sum)) * rounding.step;
    return greatest_lane(greatest);
  }

  Words limbs[kPlanes][kLimbs];
  Words correction;  // Cancels Codes::offset.
  Floats step;
  Floats activation_sums;
  Integers groups;
  int32_t byte;
  int32_t first_group;
};

template <class Planes, int kLimbs>
StepCounts arrange(const RowJob& job) {
  using Step = LimbStep<Planes, kLimbs>;
  constexpr int kHalf = Step::kPiece * kWidth / 2;
  auto* out = reinterpret_cast<Step*>(job.out);
  StepCounts counts;
  for (int64_t s = 0; s < job.step_count; ++s) {
    const DepthStep& step = job.steps[s];
    const bool is_half = Step::kHasHalves && step.skipped >= kHalf;
    const auto start_of = [&](int lane) {
      return is_half ? kHalf + lane * Step::kPiece / 2 : Step::piece_of_lane(lane) * Step::kPiece;
    };
    Floats values[Step::kPiece] = {};
    for (int j = 0; j < (is_half ? Step::kPiece / 2 : Step::kPiece); j += kWidth) {
      NYBBLE_UNROLL
      for (int lane = 0; lane < kWidth; ++lane) {
        const int start = start_of(lane);
        if (start >= step.skipped)
          values[j + lane] = load(job.activations + step.first + start + j);
      }
      transpose(values + j);
    }
    Integers groups{};
    NYBBLE_UNROLL
    for (int lane = 0; lane < kWidth; ++lane)
      groups[lane] = step.groups[start_of(lane) / Step::kPiece];
    for (int pass = 0; pass < 2; ++pass) {
      ++(is_half ? counts.halves : counts.whole);
      out->groups = groups;
      out->byte = (step.first + (is_half ? kHalf : 0)) * Planes::kBits / 8;
      out->first_group = step.first_group;
      if (out++->take(values, *job.codes) <= job.tolerance) break;
    }
  }
  return counts;
}

template <class Step>
void multiply_limb_columns(const ColumnJob& job) {
  if (kWidth != 8 || job.has_small_groups) return multiply_columns<Step, kWidth>(job);
  multiply_columns<Step, kWidth == 8 ? 4 : kWidth>(job);
}

NYBBLE_SIMD_END
