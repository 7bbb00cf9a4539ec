#include "opt/attention/build_sweep.h"

#include <algorithm>

#include "opt/attention/block.h"
#include "opt/attention/chunk_order.h"
#include "opt/attention/pieces.h"
#include "opt/attention/place_inputs.h"

namespace nybble::opt::attention {
namespace {

using ElementType::I32;
using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;

// With fewer, the chunks would cost more than a mask saves.
constexpr int64_t kLeastSkippingKeys = 192;
constexpr double kMostLiveShare = 0.8;

class SweepBuilder {
 public:
  SweepBuilder(Builder& builder, Sweep sweep, Values arrays, Masks masks, const Machine& machine)
      : builder_(builder),
        sweep_(std::move(sweep)),
        space_(sweep_.space),
        arrays_(std::move(arrays)),
        masks_(std::move(masks)),
        tiling_(choose_tiling(sweep_, !masks_.masks.empty(), machine)),
        blocks_(sweep_, tiling_, masks_) {
    place_inputs(builder, sweep_, arrays_, &tiling_);
  }

  // `order` is from order_chunks(), if there are masks. Gives the outlets that are given.
  Values build(const Values& order) {
    Values operands = arrays_;
    operands.insert(operands.end(), order.begin(), order.end());
    const int64_t pieces = product(pick(space_.dims, space_.outer_axes())) * tiling_.strands;
    const auto strand = [&](Builder& builder, Value piece, const Values& arrays) {
      return build_strand(builder, piece, arrays);
    };
    const Values wholes = in_pieces(builder_, pieces, operands, strand);
    Values results;
    auto whole = wholes.begin();
    for (const Outlet& outlet : sweep_.outlets) {
      if (sweep_.gives(outlet)) results.push_back(assemble(outlet, *whole++));
    }
    return results;
  }

 private:
  Values build_block(Tile& tile, Value block, const Values& state) const {
    Builder& builder = tile.builder();
    tile.enter_block(block);
    for (const Extra extra : {kChunkOrder, kLiveChunks}) {
      if (masks_.masks.empty()) break;
      const int64_t length = tile.extra(extra).dims()[2];
      const Value zero = builder.scalar(I32, 0);
      tile.extra(extra) = builder.reshape(
          builder.dynamic_slice(tile.extra(extra), {zero, block, zero}, {1, 1, length}),
          extra == kChunkOrder ? Dims{length} : Dims());
    }
    return blocks_.build(tile, state);
  }

  // For each outlet that is given: its total over the queries, or its blocks.
  Values build_strand(Builder& builder, Value piece, const Values& operands) const {
    Tile tile(builder, sweep_, tiling_, {operands.begin(), operands.begin() + std::ssize(arrays_)});
    const Value place = tile.with(Op::Divide, piece, tiling_.strands);
    const Value first = tile.with(Op::Remainder, piece, tiling_.strands);
    const Value zero = builder.scalar(I32, 0);
    tile.enter(space_.outer_axes(), place);
    for (size_t i = arrays_.size(); i < operands.size(); ++i) {
      const Dims& dims = operands[i].dims();
      tile.extra(static_cast<int>(i - arrays_.size())) =
          builder.dynamic_slice(operands[i], {place, zero, zero}, {1, dims[1], dims[2]});
    }
    Values state = blocks_.start(builder, piece);
    state = tiling_.blocks_of_strand() == 1 ? build_block(tile, first, state)
                                            : loop_over_blocks(tile, first, state);
    Values given;
    for (size_t i = 0; i < sweep_.outlets.size(); ++i) {
      if (sweep_.gives(sweep_.outlets[i])) given.push_back(state[i]);
    }
    return given;
  }

  Values loop_over_blocks(Tile& tile, Value first, Values carried) const {
    const auto is_by_block = [&](size_t i) {
      return i < sweep_.outlets.size() && sweep_.outlets[i].kind != Outlet::OverQueries;
    };
    for (size_t i = 0; i < carried.size(); ++i) {
      if (!is_by_block(i)) continue;
      const Shape part = blocks_.shape_of(sweep_.outlets[i]);
      carried[i] = tile.builder().splat({part.type, {tiling_.blocks_of_strand(), part.count()}}, 0);
    }
    carried.push_back(first);
    return tile.loop(
        carried,
        [&](Tile& inner, const Values& values) {
          return inner.with(Op::Less, values.back(), tiling_.blocks.count());
        },
        [&](Tile& inner, const Values& values) {
          Builder& builder = inner.builder();
          Values state(values.begin(), values.end() - 1);
          for (size_t i = 0; i < state.size(); ++i) state[i] = is_by_block(i) ? Value() : state[i];
          state = build_block(inner, values.back(), state);
          const Values corner = {inner.with(Op::Divide, values.back(), tiling_.strands),
                                 builder.scalar(I32, 0)};
          for (size_t i = 0; i < state.size(); ++i) {
            if (!is_by_block(i)) continue;
            state[i] = builder.dynamic_update_slice(
                values[i], builder.reshape(state[i], {1, state[i].count()}), corner);
          }
          state.push_back(inner.with(Op::Add, values.back(), tiling_.strands));
          return state;
        });
  }

  // As [outer places, queries or keys, features].
  Value join_strands(const Outlet& outlet, Value parts) {
    const int64_t places = parts.dims()[0] / tiling_.strands;
    const int64_t each = blocks_.shape_of(outlet).count();
    if (outlet.kind == Outlet::OverQueries) {
      parts = builder_.reshape(parts, {places, tiling_.strands, each});
      return tiling_.strands == 1 ? parts : builder_.reduce(parts, {1}, Op::Add);
    }
    const auto [total, size] = tiling_.blocks;
    const int64_t turns = tiling_.blocks_of_strand();
    const Value blocks = builder_.transpose(
        builder_.reshape(parts, {places, tiling_.strands, turns, each}), {0, 2, 1, 3});
    const Value lines =
        builder_.reshape(blocks, {places, turns * tiling_.strands * size, each / size});
    if (!tiling_.blocks.overlap()) return builder_.slice_axis(lines, 1, 0, total);
    const int64_t end = round_up(total, size);
    return builder_.concatenate({builder_.slice_axis(lines, 1, 0, end - size),
                                 builder_.slice_axis(lines, 1, end - total % size, end)},
                                1);
  }

  Value assemble(const Outlet& outlet, Value parts) {
    const Dims axes =
        concat(space_.outer_axes(),
               Dims{outlet.kind == Outlet::OverQueries ? space_.keys : space_.queries});
    const Dims inner_strides(outlet.strides.begin() + std::ssize(space_.dims),
                             outlet.strides.end());
    const Dims strides = concat(pick(outlet.strides, axes), inner_strides);
    Value whole = builder_.reshape(join_strands(outlet, parts),
                                   concat(pick(space_.dims, axes), outlet.features));
    Dims summed = sequence(whole.rank());
    std::erase_if(summed, [&](int64_t axis) { return strides[axis] != 0; });
    if (!summed.empty()) whole = builder_.reduce(whole, summed, Op::Add);
    const Dims kept = pick(strides, other_axes(static_cast<int>(strides.size()), summed));
    Dims order = sequence(whole.rank());
    std::ranges::sort(order, {}, [&](int64_t axis) { return -kept[axis]; });
    const Shape& shape = outlet.node->shape();
    return builder_.reshape(builder_.transpose(builder_.convert(whole, shape.type), order),
                            shape.dims);
  }

  Builder& builder_;
  Sweep sweep_;
  const ScoreSpace& space_;
  Values arrays_;
  Masks masks_;
  Tiling tiling_;
  BlockBuilder blocks_;
};

// Whether there is enough to skip to pay for the smaller tiles, as 0 or 1.
Value is_worth_skipping(Builder& builder, const Values& order) {
  const Value live =
      builder.reduce(builder.convert(order[1], ElementType::F32), {0, 1, 2}, Op::Add);
  const Value most =
      builder.scalar(live.type(), kMostLiveShare * static_cast<double>(order[0].count()));
  return builder.convert(builder.binary(Op::Less, live, most), I32);
}

}  // namespace

Values build_sweep(Builder& builder, Sweep sweep, Values arrays, const Machine& machine) {
  const int64_t keys = sweep.space.dims[sweep.space.keys];
  const Masks masks = keys >= kLeastSkippingKeys ? find_masks(sweep) : Masks();
  const Tiling tiling = choose_tiling(sweep, true, machine);
  if (masks.masks.empty() || tiling.chunks.count() == 1)
    return SweepBuilder(builder, std::move(sweep), std::move(arrays), {}, machine).build({});
  const bool is_known = masks.follow_from_positions(sweep);
  place_inputs(builder, sweep, arrays, nullptr);
  const Values order = order_chunks(builder, sweep, tiling, masks, arrays);
  if (is_known || choose_tiling(sweep, false, machine).chunks.count() > 1)
    return SweepBuilder(builder, std::move(sweep), std::move(arrays), masks, machine).build(order);

  // An argument may be a mask, or a bias that removes nothing.
  ir::Node choice{Op::Case, arrays};
  choice.operands.insert(choice.operands.end(), order.begin(), order.end());
  for (const bool skips : {false, true}) {
    const auto branch = [&](Builder& inner, const Values& values) {
      inner.set_location(builder.location());
      const auto own_order = values.begin() + std::ssize(arrays);
      return SweepBuilder(inner, sweep, {values.begin(), own_order}, skips ? masks : Masks(),
                          machine)
          .build(skips ? Values(own_order, values.end()) : Values());
    };
    choice.regions.push_back(ir::make_region(ir::shapes_of(choice.operands), branch));
  }
  choice.operands.insert(choice.operands.begin(), is_worth_skipping(builder, order));
  choice.shapes = ir::shapes_of(choice.regions[0]->results);
  return builder.add(std::move(choice));
}

}  // namespace nybble::opt::attention
