#include "opt/attention/tiling.h"

#include <algorithm>

namespace nybble::opt::attention {
namespace {

constexpr int64_t kPanel = 16;  // The columns that a product takes at a time.
// Rows up to this long are faster whole, since their scores are then stored only once.
constexpr int64_t kLongestWholeRow = 4096;
constexpr int64_t kScoresOfWholeRows = 1 << 18;
// Smaller tiles follow a mask more closely, but their products are slower.
constexpr int64_t kBlock = 64;
// Each chunk of a step has a fixed cost, while half of the last is wasted.
constexpr int64_t kLongCache = 4096;
// The totals of the chunks are added in one run.
constexpr int64_t kMostChunks = 128;
// Each strand has totals of its own for the gradients of keys and values.
constexpr int64_t kWantedPieces = 16;
// Each block of a step reads the cache again, so queries are divided only if heads are fewer.
constexpr int64_t kWantedStepPieces = 4;

Parts even_parts(int64_t total, int64_t most) {
  return {total, ceil_div(total, ceil_div(total, most))};
}

// Of about `wanted`, in whole vectors and with little overlap.
Parts vector_parts(int64_t total, int64_t wanted) {
  const auto cost = [&](const Parts& parts) {
    const int64_t rest = parts.size % kPanel;
    const int64_t padded = parts.size - rest + (rest == 0 ? 0 : 2 * rest <= kPanel ? 12 : kPanel);
    const double misfit = std::abs(std::log2(static_cast<double>(parts.size) / wanted));
    return parts.count() * padded * (1 + 0.04 * misfit);
  };
  Parts best{total, total <= 4 * wanted ? total : wanted};
  for (int64_t size = wanted / 2; size <= std::min(2 * wanted, total); size += kPanel / 2) {
    if (cost({total, size}) < cost(best)) best.size = size;
  }
  return best;
}

}  // namespace

Tiling choose_tiling(const Sweep& sweep, bool skips_tiles, const Machine& machine) {
  const ScoreSpace& space = sweep.space;
  const int64_t queries = space.dims[space.queries];
  const int64_t keys = space.dims[space.keys];
  Tiling tiling;
  const auto has_rows_of_keys = [&](const Input& input) {
    const Dims& strides = input.access.strides;
    return strides[space.keys] != 0 &&
           std::abs(strides[space.queries]) > std::abs(strides[space.keys]);
  };
  const int64_t places = product(pick(space.dims, space.outer_axes()));
  if (space.is_step) {
    tiling.are_keys_inner = true;
    const int64_t least = keys < kLongCache ? 2 * kBlock : 4 * kBlock;
    tiling.chunks = {keys, std::max(least, round_up(ceil_div(keys, kMostChunks), kBlock))};
    tiling.blocks = even_parts(queries, ceil_div(queries * places, kWantedStepPieces));
  } else if (!skips_tiles && keys <= kLongestWholeRow) {
    tiling.are_keys_inner = true;
    tiling.chunks = {keys, keys};
    const int64_t rows = std::clamp<int64_t>(kScoresOfWholeRows / keys, 100, 256);
    tiling.blocks = even_parts(queries, std::clamp(queries * places / kWantedPieces, kBlock, rows));
  } else {
    tiling.are_keys_inner = std::ranges::any_of(sweep.inputs, has_rows_of_keys);
    const int64_t chunk = std::max(keys <= 8 * kBlock ? kBlock : 2 * kBlock,
                                   round_up(ceil_div(keys, kMostChunks), kBlock));
    tiling.chunks = tiling.are_keys_inner ? vector_parts(keys, chunk) : even_parts(keys, chunk);
    tiling.blocks =
        tiling.are_keys_inner ? even_parts(queries, kBlock) : vector_parts(queries, kBlock);
  }

  const bool sums_queries =
      std::ranges::count(sweep.outlets, Outlet::OverQueries, &Outlet::kind) > 0;
  const int64_t strands = ceil_div(kWantedPieces * (sums_queries ? 1 : machine.cores), places);
  tiling.strands = even_parts(tiling.blocks.count(), strands).size;
  return tiling;
}

}  // namespace nybble::opt::attention
