#include "library/convolution/winograd_gradient.h"

#include <atomic>
#include <cmath>

#include "library/matmul/dense/common.h"

namespace nybble::library {
namespace {

// A task has the totals of so many features and columns, and adds so many tiles to them at a time.
constexpr int64_t kBlockSide = 64;
constexpr int64_t kBlockTiles = 96;
// The tiles are divided by the shapes alone, since that fixes the order of the sum.
constexpr int64_t kWantedTasks = 16;
constexpr int64_t kLeastPartTiles = 512;
constexpr int64_t kMostPartTiles = 16384;

}  // namespace

void WinogradGradient::run(const Arrays& arrays, ThreadPool& pool) const {
  const Range features{0, spec_.features};
  const Range columns{0, spec_.columns};
  const int64_t column_blocks = ceil_div(columns.end, kBlockSide);
  const int64_t blocks = ceil_div(features.end, kBlockSide) * column_blocks;
  const int64_t parts =
      std::max(std::min(ceil_div(kWantedTasks, blocks), spec_.tiles() / kLeastPartTiles),
               ceil_div(spec_.tiles(), kMostPartTiles));
  const int64_t count = 9 * features.end * columns.end;
  const Scratch<float> later_parts((parts - 1) * count);
  pool.parallel_for(parts * blocks, [&](int64_t task) {
    const int64_t part = task / blocks;
    sum_block(
        {arrays.input, arrays.slopes, part == 0 ? arrays.out : &later_parts[(part - 1) * count]},
        {spec_.tiles() * part / parts, spec_.tiles() * (part + 1) / parts},
        features.part(task % blocks / column_blocks * kBlockSide, kBlockSide),
        columns.part(task % column_blocks * kBlockSide, kBlockSide));
  });
  std::atomic<bool> is_finite = true;
  pool.parallel_ranges(count, 8192, [&](int64_t first, int64_t end) {
    for (int64_t part = 0; part < parts - 1; ++part) {
      for (int64_t i = first; i < end; ++i) arrays.out[i] += later_parts[part * count + i];
    }
    int unusual = 0;
    for (int64_t i = first; i < end; ++i) unusual |= std::isfinite(arrays.out[i]) ? 0 : 1;
    if (unusual != 0) is_finite = false;
  });
  if (is_finite) return;
  const Scratch<float> plain(count);
  plain_.run(reinterpret_cast<const std::byte*>(arrays.input),
             reinterpret_cast<const std::byte*>(arrays.slopes), {plain.data()}, pool);
  for (int64_t i = 0; i < count; ++i)
    arrays.out[i] = std::isfinite(arrays.out[i]) ? arrays.out[i] : plain[i];
}

void WinogradGradient::sum_block(const Arrays& arrays, Range tiles, Range features,
                                 Range columns) const {
  const int64_t width = panels_.width();
  const int64_t line = padded_stride<float>(features.size());
  const int64_t room = round_up(columns.size(), width);
  Places inputs{nullptr, padded_stride<float>(kBlockTiles * line), line};
  Places slopes{nullptr, padded_stride<float>(kBlockTiles * room), kBlockTiles * width};
  Places sums{nullptr, padded_stride<float>(features.size() * room), room};
  const Scratch<float> scratch(kPlaces *
                               (inputs.place_stride + slopes.place_stride + sums.place_stride));
  inputs.data = scratch.data();
  slopes.data = inputs.data + kPlaces * inputs.place_stride;
  sums.data = slopes.data + kPlaces * slopes.place_stride;
  PanelBlock<float> block{{.lhs_stride = 1,
                           .lhs_depth_stride = line,
                           .panel_stride = slopes.stride,
                           .rhs_depth_stride = width,
                           .out_stride = room,
                           .rows = features.size(),
                           .columns = round_up(columns.size(), panels_.lanes())}};
  for (int64_t begin = tiles.begin; begin < tiles.end; begin += kBlockTiles) {
    const Range some = tiles.part(begin, kBlockTiles);
    spec_.for_each_strip(some, [&](const WinogradSpec::Strip& strip) {
      const int64_t row = strip.first_tile - begin;
      kernels_.spread_input(arrays.input + strip.input_offset + features.begin,
                            strip.input.with(features.size()), inputs.from(row * line));
      kernels_.spread_slopes(arrays.slopes + strip.output_offset + columns.begin,
                             strip.output.with(columns.size()), slopes.from(row * width));
    });
    block.depth = some.size();
    block.mode = begin == tiles.begin ? ResultMode::Store : ResultMode::Add;
    for (int64_t place = 0; place < kPlaces; ++place) {
      block.lhs = inputs.data + place * inputs.place_stride;
      block.rhs = slopes.data + place * slopes.place_stride;
      block.out = sums.data + place * sums.place_stride;
      panels_.multiply(block);
    }
  }
  for (int64_t k = 0; k < features.size(); ++k) {
    kernels_.collect_weights(sums.from(k * room), columns.size(),
                             arrays.out + (features.begin + k) * spec_.columns + columns.begin,
                             spec_.features * spec_.columns);
  }
}

}  // namespace nybble::library
