#include "library/convolution/depthwise.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "library/simd/vector.h"

NYBBLE_SIMD_BEGIN
namespace {

// Neighbouring outputs share the inputs and weights that they load.
constexpr int kOutputs = 8;

// The taps of the height that a row of the result has within the input.
struct Row {
  const float* input;
  const float* weights;
  float* out;
  int64_t taps;
  int64_t input_tap_stride;
  int64_t weight_tap_stride;
  intptr_t ahead;  // The input that the next row is the first to read.
};

// Bit i is set if column first + i * step is within the input.
uint32_t columns_inside(int64_t first, int64_t step, int count, int64_t size) {
  uint32_t bits = 0;
  for (int i = 0; i < count; ++i)
    bits |= static_cast<uint32_t>(first + i * step >= 0 && first + i * step < size) << i;
  return bits;
}

template <bool kIsPartial>
NYBBLE_INLINE Vec<float> load_features(const float* from, int lanes) {
  return kIsPartial ? load_first(from, lanes) : load(from);
}

// Adds kTaps neighbouring taps of the width, for outputs that are kStep columns apart. Columns are
// `stride` elements apart from input[place] on.
template <int kTaps, int kStep, bool kIsPartial>
NYBBLE_INLINE void add_taps(Vec<float> (&sums)[kOutputs], const float* input, int64_t place,
                            int64_t stride, uint32_t inside, const float* weights, int64_t features,
                            int lanes) {
  Vec<float> factors[kTaps];
  NYBBLE_UNROLL
  for (int t = 0; t < kTaps; ++t)
    factors[t] = load_features<kIsPartial>(weights + t * features, lanes);
  NYBBLE_UNROLL
  for (int column = 0; column < (kOutputs - 1) * kStep + kTaps; ++column, place += stride) {
    if ((inside >> column & 1) == 0) continue;
    const Vec<float> x = load_features<kIsPartial>(input + place, lanes);
    NYBBLE_UNROLL
    for (int o = 0; o < kOutputs; ++o) {
      const int tap = column - o * kStep;
      if (tap >= 0 && tap < kTaps) sums[o] = multiply_add(x, factors[tap], sums[o]);
    }
  }
}

// With no kTaps, for any taps and steps.
template <int kTaps, int kStep, bool kIsPartial, bool kIsInside>
NYBBLE_INLINE void convolve_vector(const Row& row, const Sliding& width, int64_t features,
                                   int64_t output, int64_t feature, uint32_t inside) {
  const int lanes = static_cast<int>(features - feature);
  const int64_t first = width.start + output * width.output_step;
  Vec<float> sums[kOutputs] = {};
  for (int64_t tap = 0; tap < row.taps; ++tap) {
    const float* input = row.input + tap * row.input_tap_stride + feature;
    const float* weights = row.weights + tap * row.weight_tap_stride + feature;
    if constexpr (kTaps > 0) {
      add_taps<kTaps, kStep, kIsPartial>(sums, input, first * features, features,
                                         kIsInside ? ~0U : inside, weights, features, lanes);
    }
    for (int64_t t = 0; kTaps == 0 && t < width.taps; ++t) {
      const int64_t column = first + t * width.tap_step;
      add_taps<1, 1, kIsPartial>(
          sums, input, column * features, width.output_step * features,
          kIsInside ? ~0U : columns_inside(column, width.output_step, kOutputs, width.size),
          weights + t * features, features, lanes);
    }
  }
  float* out = row.out + output * features + feature;
  NYBBLE_UNROLL
  for (int o = 0; o < kOutputs; ++o, out += features) {
    if (!kIsInside && output + o == width.outputs) break;
    kIsPartial ? store_first(out, sums[o], lanes) : store(out, sums[o]);
  }
}

// The processor would not foresee the reads of so many columns side by side.
template <int kVectorsPerOutput, int kLocality>
NYBBLE_INLINE void fetch(intptr_t& place) {
  NYBBLE_UNROLL
  for (int i = 0; i < kVectorsPerOutput * kOutputs * kVectorBytes; i += 64, place += 64)
    __builtin_prefetch(reinterpret_cast<const void*>(place), 0, kLocality);
}

template <int kTaps, int kStep>
void convolve_row(const Row row, const Sliding width, int64_t features) {
  intptr_t next_input = row.ahead;
  intptr_t next_out = reinterpret_cast<intptr_t>(row.out + kOutputs * features);
  for (int64_t output = 0; output < width.outputs; output += kOutputs) {
    Sliding part = width;
    part.start += output * width.output_step;
    part.outputs = kOutputs;
    const bool is_inside = !part.pads() && output + kOutputs <= width.outputs;
    const uint32_t inside =
        is_inside ? ~0U : columns_inside(part.start, 1, (kOutputs - 1) * kStep + kTaps, width.size);
    int64_t feature = 0;
    for (; feature + kLanes<float> <= features; feature += kLanes<float>) {
      fetch<kStep * kStep, 2>(next_input);
      fetch<1, 3>(next_out);
      if (is_inside) {
        convolve_vector<kTaps, kStep, false, true>(row, width, features, output, feature, inside);
      } else {
        convolve_vector<kTaps, kStep, false, false>(row, width, features, output, feature, inside);
      }
    }
    if (feature < features)
      convolve_vector<kTaps, kStep, true, false>(row, width, features, output, feature, inside);
  }
}

auto row_loop_for(const Sliding& width) {
  const auto is = [&](int64_t taps, int64_t step) {
    return width.taps == taps && width.output_step == step && width.tap_step == 1;
  };
  return is(3, 1)   ? convolve_row<3, 1>
         : is(3, 2) ? convolve_row<3, 2>
         : is(5, 1) ? convolve_row<5, 1>
         : is(5, 2) ? convolve_row<5, 2>
         : is(7, 1) ? convolve_row<7, 1>
                    : convolve_row<0, 1>;
}

}  // namespace

void convolve_depthwise(const DepthwiseSpec& spec, const float* input, const float* weights,
                        float* out, int64_t row) {
  const auto& [images, height, width, features] = spec;
  const int64_t top = height.start + row % height.outputs * height.output_step;
  const auto taps_before = [&](int64_t line) {
    return std::min(ceil_div(std::max<int64_t>(line - top, 0), height.tap_step), height.taps);
  };
  const int64_t first_tap = taps_before(0);
  const int64_t taps = taps_before(height.size) - first_tap;
  const int64_t line = taps > 0 ? top + first_tap * height.tap_step : 0;
  const int64_t line_length = width.size * features;
  const float* image = input + row / height.outputs * height.size * line_length;
  const int64_t next_line = top + (height.taps - 1) * height.tap_step + 1;
  row_loop_for(width)(
      {image + line * line_length, weights + first_tap * width.taps * features,
       out + row * width.outputs * features, taps, height.tap_step * line_length,
       width.taps * features,
       reinterpret_cast<intptr_t>(image) + next_line * line_length * intptr_t{sizeof(float)}},
      width, features);
}

NYBBLE_SIMD_END
