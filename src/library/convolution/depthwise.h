// A convolution in which each feature has a filter of its own. Vectors run along the features.
#pragma once

#include "library/convolution/windows.h"
#include "library/simd/isa.h"

namespace nybble::library {

// Of dense arrays of F32: an input of [images, height, width, features], a result likewise, and
// weights of [taps of the height, taps of the width, features].
struct DepthwiseSpec {
  int64_t images;
  Sliding height;
  Sliding width;
  int64_t features;
};

// Some rows of one image.
NYBBLE_PER_ISA(void convolve_depthwise(const DepthwiseSpec& spec, const float* image,
                                       const float* weights, float* out, Range rows);)

using DepthwiseRows = decltype(&baseline::convolve_depthwise);
inline DepthwiseRows depthwise_rows_for_this_cpu() {
  return NYBBLE_FOR_THIS_CPU(convolve_depthwise);
}

}  // namespace nybble::library
