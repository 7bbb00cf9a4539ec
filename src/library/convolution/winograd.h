// A convolution of 3 x 3 taps with 16 multiplications for each tile of 2 x 2 outputs, where the
// plain sum has 36 (Winograd's F(2, 3), as in Lavin and Gray, 2015). Inputs and weights are added
// in pairs, multiplied as 16 matrices, and added again. An output still depends on its own window
// alone.
#pragma once

#include "library/convolution/window_product.h"
#include "library/convolution/winograd_kernels.h"
#include "library/matmul/dense/panels.h"

namespace nybble::library {

// Of dense arrays of F32: an input of [images, height, width, features], a result with `columns`
// features, and weights of [3, 3, features, columns]. Every step is 1.
struct WinogradSpec {
  int64_t images;
  Sliding height;
  Sliding width;
  int64_t features;
  int64_t columns;

  int64_t tiles_across() const { return ceil_div(width.outputs, 2); }
  int64_t tiles_down() const { return ceil_div(height.outputs, 2); }
  int64_t tiles() const { return images * tiles_down() * tiles_across(); }
  double flops() const { return 2.0 * kPlaces * tiles() * features * columns; }

  // Some tiles within one row of tiles, and where their image starts in the input and the result.
  struct Strip {
    int64_t first_tile;
    int64_t input_offset;
    int64_t output_offset;
    TileStrip input;
    TileStrip output;
  };
  void for_each_strip(Range tiles, FunctionRef<void(const Strip&)> visit) const;

  bool is_worthwhile() const;
  std::string describe() const;
};

class Winograd {
 public:
  struct Arrays {
    const float* input;
    const float* weights;
    const float* prepared;
    Result result;
  };

  // `plain` is the same convolution. It gives each output that would not be finite, since adding
  // an infinity to its neighbours would make a NaN of it.
  Winograd(const WinogradSpec& spec, const WindowProductSpec& plain, const Machine& machine);

  const WinogradSpec& spec() const { return spec_; }
  int64_t prepared_count() const { return kPlaces * place_stride(); }
  void prepare(const float* weights, float* prepared, ThreadPool& pool) const;

  void run(const Arrays& arrays, ThreadPool& pool) const;
  // On this thread. Fewer tiles than kLeastTiles wait for the weights.
  void run_part(const Arrays& arrays, Range tiles, Range columns) const;
  static constexpr int64_t kLeastTiles = 48;

 private:
  int64_t panel_stride() const { return spec_.features * panels_.width(); }
  int64_t place_stride() const {
    return ceil_div(spec_.columns, panels_.width()) * panel_stride() + 16;
  }
  void run_block(const Arrays& arrays, Range tiles, Range columns) const;
  void multiply_places(const float* prepared, Places inputs, Places sums, int64_t tiles,
                       Range columns) const;
  void replace_unusual(const Arrays& arrays, Range pixels, Range columns) const;

  WinogradSpec spec_;
  WindowProduct plain_;
  Panels<float> panels_;
  const WinogradKernels& kernels_ = NYBBLE_FOR_THIS_CPU(winograd_kernels());
};

}  // namespace nybble::library
