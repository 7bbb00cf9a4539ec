// The additions around Winograd's products. Vectors run along the features.
#pragma once

#include <cstdint>

#include "library/simd/isa.h"

namespace nybble::library {

constexpr int kPlaces = 16;

// Place p of row i is at data + p * place_stride + i * stride. Rows have room for whole vectors.
struct Places {
  float* data;
  int64_t place_stride;
  int64_t stride;

  Places from(int64_t offset) const { return {data + offset, place_stride, stride}; }
};

// Tiles side by side in an image of pixels that are `stride` apart. The corner of the first may lie
// outside it.
struct TileStrip {
  int64_t top;
  int64_t left;
  int64_t tiles;
  int64_t height;
  int64_t width;
  int64_t stride;
  int64_t features;

  TileStrip with(int64_t some_features) const {
    return {top, left, tiles, height, width, stride, some_features};
  }
};

struct WinogradKernels {
  // One input feature's weights, whose taps are `tap_stride` apart, into its row of each panel.
  void (*spread_weights)(const float* weights, int64_t tap_stride, int64_t columns, Places panels);
  void (*spread_input)(const float* image, const TileStrip& strip, Places out);
  // False if an output is not finite.
  bool (*collect_output)(Places sums, const TileStrip& strip, float* image);
  // The transposes of the last and the first. Each tile has a row of each panel.
  void (*spread_slopes)(const float* image, const TileStrip& strip, Places panels);
  void (*collect_weights)(Places sums, int64_t columns, float* weights, int64_t tap_stride);
};

NYBBLE_PER_ISA(const WinogradKernels& winograd_kernels();)

}  // namespace nybble::library
