#include "library/convolution/winograd.h"

#include <cmath>

#include "base/error.h"
#include "library/matmul/dense/common.h"

namespace nybble::library {
namespace {

// With fewer features the additions, and with fewer tiles the weights, cost what is saved.
constexpr int64_t kLeastFeatures = 16;
constexpr int64_t kFewestTiles = 32;
constexpr int64_t kBlockTiles = 64;
constexpr int64_t kBlockDepth = 256;
constexpr int64_t kTasksPerThread = 4;

}  // namespace

void WinogradSpec::for_each_strip(Range tiles, FunctionRef<void(const Strip&)> visit) const {
  for (int64_t first = tiles.begin; first < tiles.end;) {
    const int64_t row = first / tiles_across();
    const int64_t image = row / tiles_down();
    const int64_t top = 2 * (row % tiles_down());
    const int64_t left = 2 * (first % tiles_across());
    const int64_t count = std::min(tiles.end - first, tiles_across() - left / 2);
    visit({first,
           image * height.size * width.size * features,
           image * height.outputs * width.outputs * columns,
           {top + height.start, left + width.start, count, height.size, width.size, features,
            features},
           {top, left, count, height.outputs, width.outputs, columns, columns}});
    first += count;
  }
}

bool WinogradSpec::is_worthwhile() const {
  const auto suits = [](const Sliding& axis) {
    return axis.taps == 3 && axis.output_step == 1 && axis.tap_step == 1 && axis.outputs >= 4;
  };
  return suits(height) && suits(width) && std::min(features, columns) >= kLeastFeatures &&
         tiles() >= kFewestTiles;
}

std::string WinogradSpec::describe() const {
  return fmt::format("images={} height={} width={} features={} columns={}", images,
                     height.describe(), width.describe(), features, columns);
}

Winograd::Winograd(const WinogradSpec& spec, const WindowProductSpec& plain, const Machine& machine)
    : spec_(spec), plain_(plain, machine) {}

void Winograd::prepare(const float* weights, float* prepared, ThreadPool& pool) const {
  pool.parallel_ranges(
      spec_.features, ceil_div(4096, spec_.columns), [&](int64_t first, int64_t end) {
        for (int64_t k = first; k < end; ++k) {
          kernels_.spread_weights(weights + k * spec_.columns, spec_.features * spec_.columns,
                                  spec_.columns,
                                  {prepared + k * panels_.width(), place_stride(), panel_stride()});
        }
      });
}

void Winograd::run(const Arrays& arrays, ThreadPool& pool) const {
  const int64_t threads = pool.threads();
  int64_t tile_parts =
      std::clamp<int64_t>(spec_.tiles() / kLeastTiles, 1, kTasksPerThread * threads);
  if (tile_parts > threads) tile_parts -= tile_parts % threads;
  const int64_t grains = ceil_div(spec_.columns, kTileGrain);
  const int64_t column_parts = std::min(ceil_div(threads, tile_parts), grains);
  if (column_parts * tile_parts < threads)
    tile_parts = std::clamp<int64_t>(spec_.tiles() / (2 * kTileRows), 1, threads / column_parts);
  pool.parallel_for(tile_parts * column_parts, [&](int64_t task) {
    const auto tile = [&](int64_t part) { return spec_.tiles() * part / tile_parts; };
    const auto column = [&](int64_t part) {
      return std::min(grains * part / column_parts * kTileGrain, spec_.columns);
    };
    run_part(arrays, {tile(task / column_parts), tile(task / column_parts + 1)},
             {column(task % column_parts), column(task % column_parts + 1)});
  });
}

void Winograd::run_part(const Arrays& arrays, Range tiles, Range columns) const {
  const int64_t block = even_block(tiles.size(), kBlockTiles, kTileRows);
  for (int64_t first = tiles.begin; first < tiles.end; first += block)
    run_block(arrays, tiles.part(first, block), columns);
}

void Winograd::run_block(const Arrays& arrays, Range tiles, Range columns) const {
  const auto places_for = [&](int64_t length) {
    const int64_t stride = padded_stride<float>(length);
    return Places{nullptr, padded_stride<float>(tiles.size() * stride), stride};
  };
  Places inputs = places_for(spec_.features);
  Places sums = places_for(columns.size());
  const Scratch<float> scratch(kPlaces * (inputs.place_stride + sums.place_stride));
  inputs.data = scratch.data();
  sums.data = inputs.data + kPlaces * inputs.place_stride;

  spec_.for_each_strip(tiles, [&](const WinogradSpec::Strip& strip) {
    kernels_.spread_input(arrays.input + strip.input_offset, strip.input,
                          inputs.from((strip.first_tile - tiles.begin) * inputs.stride));
  });
  multiply_places(arrays.prepared, inputs, sums, tiles.size(), columns);
  spec_.for_each_strip(tiles, [&](const WinogradSpec::Strip& strip) {
    const TileStrip part = strip.output.with(columns.size());
    const bool is_finite = kernels_.collect_output(
        sums.from((strip.first_tile - tiles.begin) * sums.stride), part,
        static_cast<float*>(arrays.result.data) + strip.output_offset + columns.begin);
    for (int64_t y = part.top; y < std::min(part.top + 2, part.height); ++y) {
      const int64_t line = strip.output_offset / spec_.columns + y * part.width;
      const Range pixels{line + part.left, line + std::min(part.left + 2 * part.tiles, part.width)};
      if (!is_finite) replace_unusual(arrays, pixels, columns);
      if (arrays.result.sink == nullptr) continue;
      arrays.result.sink->take({pixels.begin * spec_.columns + columns.begin, columns.size(),
                                spec_.columns, pixels.size()});
    }
  });
}

// Columns are multiplied in whole vectors, whose other lanes have weights of zero.
void Winograd::multiply_places(const float* prepared, Places inputs, Places sums, int64_t tiles,
                               Range columns) const {
  const int64_t width = panels_.width();
  const int64_t panels = ceil_div(columns.size(), width);
  PanelBlock<float> block{{.lhs_stride = inputs.stride,
                           .lhs_depth_stride = 1,
                           .panel_stride = panel_stride(),
                           .rhs_depth_stride = width,
                           .out_stride = sums.stride,
                           .rows = tiles,
                           .columns = round_up(columns.size(), panels_.lanes())}};
  prepared += columns.begin / width * panel_stride();
  for (int64_t place = 0; place < kPlaces; ++place, prepared += place_stride()) {
    const Array next{.data = reinterpret_cast<const std::byte*>(prepared),
                     .offset = place_stride(),
                     .depth_stride = 1};
    const int64_t calls = ceil_div(tiles, kTileRows) * panels * (spec_.features / kStepsPerFetch);
    block.ahead = {next, {0, 1}, {0, panels * panel_stride()}, calls};
    for (int64_t k = 0; k < spec_.features; k += kBlockDepth) {
      block.lhs = inputs.data + place * inputs.place_stride + k;
      block.rhs = prepared + k * width;
      block.out = sums.data + place * sums.place_stride;
      block.depth = std::min(kBlockDepth, spec_.features - k);
      block.mode = k == 0 ? ResultMode::Store : ResultMode::Add;
      panels_.multiply(block);
    }
  }
}

void Winograd::replace_unusual(const Arrays& arrays, Range pixels, Range columns) const {
  const Scratch<float> plain(pixels.size() * spec_.columns);
  const intptr_t origin = reinterpret_cast<intptr_t>(plain.data()) -
                          pixels.begin * spec_.columns * intptr_t{sizeof(float)};
  plain_.run_part(reinterpret_cast<const std::byte*>(arrays.input),
                  reinterpret_cast<const std::byte*>(arrays.weights),
                  {reinterpret_cast<void*>(origin)}, pixels.begin, pixels.end);
  float* out = static_cast<float*>(arrays.result.data) + pixels.begin * spec_.columns;
  for (int64_t line = 0; line < pixels.size() * spec_.columns; line += spec_.columns) {
    for (int64_t i = line + columns.begin; i < line + columns.end; ++i)
      out[i] = std::isfinite(out[i]) ? out[i] : plain[i];
  }
}

}  // namespace nybble::library
