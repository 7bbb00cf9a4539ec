// A cache line of features at a time: a patch of the input is copied with its padding, and then
// convolved with no test and no stride but constant ones.
#include "library/convolution/depthwise.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "library/matmul/method.h"
#include "library/simd/vector.h"

NYBBLE_SIMD_BEGIN
namespace {

using Floats = Vec<float>;
constexpr int kWidth = kLanes<float>;
constexpr int kFeatures = 16;
// Of the input in a patch, if its windows allow.
constexpr int64_t kPatchColumns = 32;

int64_t reach(const Sliding& axis, int64_t outputs) {
  return (outputs - 1) * axis.output_step + (axis.taps - 1) * axis.tap_step + 1;
}

struct Patch {
  float* pixels;   // [lines, columns, kFeatures]
  float* weights;  // [taps, taps, kFeatures]
  int64_t columns;
  int64_t features;  // That are left in the arrays from its first on.
};

// Copies pixels that are `stride` apart, and fetches the next features of each.
NYBBLE_INLINE void copy_pixels(const float* from, int64_t stride, int64_t count, int64_t features,
                               float* to) {
  for (; count > 0; --count, from += stride, to += kFeatures) {
    __builtin_prefetch(from + kFeatures, 0, 2);
    NYBBLE_UNROLL
    for (int j = 0; j < kFeatures; j += kWidth)
      store(to + j, features >= kFeatures ? load(from + j) : load_some(from + j, features - j));
  }
}

// Neighbouring outputs share the inputs and weights that they load. With no kTaps, it takes any
// taps and steps.
template <int kOutputs, int kTaps, int kStep>
NYBBLE_INLINE void sum_outputs(const DepthwiseSpec& spec, int64_t lines, const float* pixels,
                               int64_t tap_stride, const float* weights, Floats (&sums)[kOutputs]) {
  for (int64_t y = 0; y < lines; ++y, pixels += tap_stride) {
    if constexpr (kTaps > 0) {
      Floats factors[kTaps];
      NYBBLE_UNROLL
      for (int t = 0; t < kTaps; ++t, weights += kFeatures) factors[t] = load(weights);
      NYBBLE_UNROLL
      for (int column = 0; column < (kOutputs - 1) * kStep + kTaps; ++column) {
        const Floats x = load(pixels + column * kFeatures);
        NYBBLE_UNROLL
        for (int o = 0; o < kOutputs; ++o) {
          const int tap = column - o * kStep;
          if (tap >= 0 && tap < kTaps) sums[o] = multiply_add(x, factors[tap], sums[o]);
        }
      }
    }
    for (int64_t t = 0; kTaps == 0 && t < spec.width.taps; ++t, weights += kFeatures) {
      NYBBLE_UNROLL
      for (int o = 0; o < kOutputs; ++o) {
        const int64_t column = t * spec.width.tap_step + o * spec.width.output_step;
        sums[o] = multiply_add(load(pixels + column * kFeatures), load(weights), sums[o]);
      }
    }
  }
}

template <int kOutputs, int kTaps, int kStep>
void convolve_patch(const DepthwiseSpec& shared, const Patch patch, Range rows, int64_t outputs,
                    float* out) {
  const DepthwiseSpec spec = shared;
  const int64_t line = patch.columns * kFeatures;
  const Sliding& height = spec.height;
  for (int64_t row = rows.begin; row < rows.end; ++row, out += spec.width.outputs * spec.features) {
    Range taps{0, height.taps};
    const int64_t top = height.start + row * height.output_step;
    while (taps.size() > 0 && top + taps.begin * height.tap_step < 0) ++taps.begin;
    while (taps.size() > 0 && top + (taps.end - 1) * height.tap_step >= height.size) --taps.end;
    const int64_t first_line =
        (row - rows.begin) * height.output_step + taps.begin * height.tap_step;
    const float* weights = patch.weights + taps.begin * spec.width.taps * kFeatures;
    for (int64_t first = 0; first < outputs; first += kOutputs) {
      const float* pixels =
          patch.pixels + first_line * line + first * spec.width.output_step * kFeatures;
      for (int j = 0; j < kFeatures && j < patch.features; j += kWidth) {
        Floats sums[kOutputs] = {};
        sum_outputs<kOutputs, kTaps, kStep>(spec, taps.size(), pixels + j, height.tap_step * line,
                                            weights + j, sums);
        float* to = out + first * spec.features + j;
        if (first + kOutputs <= outputs && j + kWidth <= patch.features) [[likely]] {
          NYBBLE_UNROLL
          for (int o = 0; o < kOutputs; ++o, to = opaque_scalar(to + spec.features)) {
            if (j == 0) __builtin_prefetch(to + kFeatures, 1, 2);
            store(to, sums[o]);
          }
          continue;
        }
        const int lanes = static_cast<int>(std::min<int64_t>(patch.features - j, kWidth));
        NYBBLE_UNROLL
        for (int o = 0; o < kOutputs; ++o) {
          if (first + o < outputs) store_first(to + o * spec.features, sums[o], lanes);
        }
      }
    }
  }
}

template <int kOutputs>
auto patch_loop_for(const Sliding& width) {
  const auto is = [&](int64_t taps, int64_t step) {
    return width.taps == taps && width.output_step == step && width.tap_step == 1;
  };
  return is(3, 1)   ? convolve_patch<kOutputs, 3, 1>
         : is(3, 2) ? convolve_patch<kOutputs, 3, 2>
         : is(5, 1) ? convolve_patch<kOutputs, 5, 1>
         : is(5, 2) ? convolve_patch<kOutputs, 5, 2>
         : is(7, 1) ? convolve_patch<kOutputs, 7, 1>
                    : convolve_patch<kOutputs, 0, 1>;
}

}  // namespace

void convolve_depthwise(const DepthwiseSpec& spec, const float* image, const float* weights,
                        float* out, Range rows) {
  const auto& [images, height, width, features] = spec;
  const int64_t at_once = round_up(width.outputs, 7) < round_up(width.outputs, 8) ? 7 : 8;
  const auto convolve = at_once == 7 ? patch_loop_for<7>(width) : patch_loop_for<8>(width);
  const int64_t most_outputs = round_up(
      even_block(width.outputs, std::max(kPatchColumns / width.output_step, at_once), at_once),
      at_once);
  const int64_t top = height.start + rows.begin * height.output_step;
  const int64_t lines = reach(height, rows.size());
  const int64_t columns = reach(width, most_outputs);
  const Scratch<float> scratch((lines * columns + height.taps * width.taps) * kFeatures);
  Patch patch{scratch.data(), &scratch[lines * columns * kFeatures], columns};
  for (int64_t output = 0; output < width.outputs; output += most_outputs) {
    const int64_t left = width.start + output * width.output_step;
    const Range across{std::max<int64_t>(left, 0), std::min(left + columns, width.size)};
    std::fill(patch.pixels, patch.weights, 0.0F);
    for (int64_t feature = 0; feature < features; feature += kFeatures) {
      patch.features = features - feature;
      copy_pixels(weights + feature, features, height.taps * width.taps, patch.features,
                  patch.weights);
      for (int64_t y = std::max<int64_t>(top, 0);
           y < std::min(top + lines, height.size) && across.size() > 0; ++y) {
        copy_pixels(image + (y * width.size + across.begin) * features + feature, features,
                    across.size(), patch.features,
                    patch.pixels + ((y - top) * columns + across.begin - left) * kFeatures);
      }
      convolve(spec, patch, rows, std::min(most_outputs, width.outputs - output),
               out + (rows.begin * width.outputs + output) * features + feature);
    }
  }
}

NYBBLE_SIMD_END
