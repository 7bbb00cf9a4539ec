#include "opt/attention/build_sweep.h"

#include <algorithm>

#include "ir/match.h"
#include "ir/pieces.h"
#include "ir/sort.h"
#include "opt/attention/block.h"

namespace nybble::opt::attention {
namespace {

using ElementType::I32;
using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;

// Keys and values that more blocks read are first copied, so that each head's are together.
constexpr int64_t kMostBlocksInPlace = 4;
constexpr int64_t kLeastSkippingKeys = 192;

// `body` gives a piece's part of each result, which gains an axis for the pieces.
Values in_pieces(Builder& builder, int64_t pieces, const Values& operands,
                 FunctionRef<Values(Builder&, Value piece, const Values&)> body) {
  std::vector<Shape> parameters = ir::shapes_of(operands);
  parameters.insert(parameters.begin(), {I32, {}});
  const ir::Region region = ir::make_region(parameters, [&](Builder& inner, const Values& values) {
    inner.set_location(builder.location());
    return body(inner, values[0], {values.begin() + 1, values.end()});
  });
  ir::PiecesAttrs attrs{pieces, 1};
  std::vector<Shape> shapes;
  for (const Value part : region->results) {
    shapes.push_back({part.type(), concat(Dims{pieces}, part.dims())});
    attrs.strides.push_back(part.count());
    attrs.sources.push_back(-1);
  }
  return builder.add({Op::Pieces, operands, shapes, attrs, {region}});
}

class SweepBuilder {
 public:
  SweepBuilder(Builder& builder, Sweep sweep, Values arrays, const Machine& machine)
      : builder_(builder),
        sweep_(std::move(sweep)),
        space_(sweep_.space),
        arrays_(std::move(arrays)),
        masks_(space_.dims[space_.keys] >= kLeastSkippingKeys ? find_masks(sweep_) : Masks()),
        tiling_(choose_tiling(sweep_, !masks_.masks.empty(), machine)),
        blocks_(sweep_, tiling_, masks_) {
    if (tiling_.chunks.count() == 1) masks_ = {};
    for (size_t i = 0; i < arrays_.size(); ++i) place(sweep_.inputs[i], arrays_[i]);
  }

  Values build() {
    Values operands = arrays_;
    if (!masks_.masks.empty()) order_chunks(operands);
    const int64_t pieces = product(pick(space_.dims, space_.outer_axes())) * tiling_.strands;
    const Values wholes = in_pieces(builder_, pieces, operands,
                                    [&](Builder& builder, Value piece, const Values& arrays) {
                                      Values parts = build_strand(builder, piece, arrays);
                                      std::erase(parts, Value());
                                      return parts;
                                    });
    Values results;
    auto whole = wholes.begin();
    for (const Outlet& outlet : sweep_.outlets)
      results.push_back(is_given(outlet) ? assemble(outlet, *whole++) : Value());
    return results;
  }

 private:
  bool is_given(const Outlet& outlet) const {
    return outlet.kind != Outlet::Reduction || sweep_.gives_reductions;
  }

  // Leaves an input with one inner axis and no negative stride, behind its views or copied.
  void place(Input& input, Value& array) {
    const bool has_keys = input.access.strides[space_.keys] != 0;
    Dims axes = concat(space_.outer_axes(), Dims{space_.queries, space_.keys});
    std::erase_if(axes, [&](int64_t axis) { return input.access.strides[axis] == 0; });
    const Dims dims = concat(pick(space_.dims, axes), Dims{product(input.inner.sizes)});
    const Value view = builder_.view(array, concat(pick(space_.dims, axes), input.inner.sizes),
                                     concat(pick(input.access.strides, axes), input.inner.strides),
                                     input.access.offset);
    const auto* found = view.op() == Op::View ? &view.node->attrs<ir::ViewAttrs>() : nullptr;
    const Walk inner =
        found == nullptr ? Walk()
                         : merge_axes(input.inner.sizes, {found->strides.begin() + std::ssize(axes),
                                                          found->strides.end()});
    const bool is_reread =
        dims.back() > 1 && has_keys && tiling_.blocks.count() > kMostBlocksInPlace;
    const bool stays =
        found != nullptr && !is_reread && inner.sizes.size() <= 1 &&
        std::ranges::all_of(found->strides, [](int64_t s) { return s >= 0; }) &&
        std::count(found->strides.begin(), found->strides.begin() + std::ssize(axes), 0) == 0;
    Dims strides = stays ? found->strides : row_major_strides(dims);
    array = stays ? view.node->operands[0] : view;
    int64_t inner_stride = stays && !inner.sizes.empty() ? inner.strides[0] : 1;
    const auto multiplies = [&](const Term& term) {
      return term.kind == Term::Product && &sweep_.inputs[term.inputs[1]] == &input;
    };
    if (is_reread && tiling_.are_keys_inner && std::ranges::any_of(sweep_.terms, multiplies)) {
      Dims order = sequence(std::ssize(dims));
      std::swap(order.back(), order[order.size() - 2]);
      array = builder_.transpose(builder_.reshape(view, dims), order);
      strides[axes.size() - 1] = 1;
      inner_stride = space_.dims[space_.keys];
    }
    input.access.offset = stays ? found->offset : 0;
    for (size_t i = 0; i < axes.size(); ++i) input.access.strides[axes[i]] = strides[i];
    input.inner = {{dims.back()}, {inner_stride}};
  }

  Value kept_scores(Tile& tile) const {
    Builder& builder = tile.builder();
    Value all;
    for (const auto& [keeps, term, limit] : masks_.masks) {
      Value kept = tile.wide(term);
      if (keeps == Masks::Mask::IfAbove || keeps == Masks::Mask::IfBelow) {
        kept = builder.convert(kept, bit_width(kept.type()) < 32 ? ElementType::F32 : kept.type());
        const Value bound = builder.splat(kept.shape(), limit);
        kept = keeps == Masks::Mask::IfAbove ? builder.binary(Op::LessEqual, kept, bound)
                                             : builder.binary(Op::LessEqual, bound, kept);
      }
      if (keeps != Masks::Mask::IfTrue) kept = builder.unary(Op::Not, kept);
      all = all ? builder.binary(Op::And, all, kept) : kept;
    }
    return all;
  }

  // The outer axes along which a mask changes.
  Dims find_mask_axes() const {
    std::vector<bool> is_wanted(sweep_.terms.size());
    for (const Masks::Mask& mask : masks_.masks) is_wanted[mask.term] = true;
    Dims unused = space_.outer_axes();
    for (size_t index = is_wanted.size(); index-- > 0;) {
      if (!is_wanted[index]) continue;
      for (const int operand : sweep_.terms[index].operands) is_wanted[operand] = true;
      for (const int input : sweep_.terms[index].inputs)
        std::erase_if(unused,
                      [&](int64_t a) { return sweep_.inputs[input].access.strides[a] != 0; });
    }
    return other_axes(static_cast<int>(space_.dims.size()),
                      concat(unused, Dims{space_.queries, space_.keys}));
  }

  // Adds the two extras, for all the blocks of each place along the outer axes.
  void order_chunks(Values& operands) {
    const Dims axes = find_mask_axes();
    const int64_t blocks = tiling_.blocks.count();
    const int64_t chunks = tiling_.chunks.count();
    Tiling rows = tiling_;
    rows.chunks.size = rows.chunks.total;
    rows.are_keys_inner = true;
    const int64_t pieces = product(pick(space_.dims, axes)) * blocks;
    const Value are_kept = in_pieces(
        builder_, pieces, arrays_, [&](Builder& builder, Value piece, const Values& arrays) {
          Tile tile(builder, sweep_, rows, arrays);
          tile.enter(axes, tile.with(Op::Divide, piece, blocks));
          tile.enter_block(tile.with(Op::Remainder, piece, blocks));
          const Value keys = builder.reduce(kept_scores(tile), {0}, Op::Or);
          const Value padded = builder.pad(keys, builder.scalar(keys.type(), 0), {0},
                                           {chunks * tiling_.chunks.size - keys.count()}, {0});
          return Values{
              builder.reduce(builder.reshape(padded, {chunks, tiling_.chunks.size}), {1}, Op::Or)};
        })[0];
    const Value live = builder_.convert(are_kept, I32);
    const Value order =
        ir::sort(builder_, {builder_.unary(Op::Negate, live), builder_.iota(live.shape(), 1)}, 1,
                 ir::make_region(std::vector<Shape>(4, {I32, {}}), [](Builder& b, const Values& x) {
                   return Values{b.binary(Op::Less, x[0], x[1])};
                 }))[1];
    const Dims outer = space_.outer_axes();
    Dims places;
    for (const int64_t axis : axes)
      places.push_back(std::ranges::find(outer, axis) - outer.begin());
    places.push_back(std::ssize(outer));
    for (const Value each : {order, builder_.reduce(live, {1}, Op::Add)}) {
      const int64_t length = each.count() / pieces;
      const Value spread = builder_.broadcast(
          builder_.reshape(each, concat(pick(space_.dims, axes), Dims{blocks * length})),
          concat(pick(space_.dims, outer), Dims{blocks * length}), places);
      operands.push_back(
          builder_.reshape(spread, {spread.count() / blocks / length, blocks, length}));
    }
  }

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
    Values state = blocks_.start(builder);
    state = tiling_.blocks_of_strand() == 1 ? build_block(tile, first, state)
                                            : loop_over_blocks(tile, first, state);
    state.resize(sweep_.outlets.size());
    for (size_t i = 0; i < state.size(); ++i) {
      if (!is_given(sweep_.outlets[i])) state[i] = {};
    }
    return state;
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

}  // namespace

Values build_sweep(Builder& builder, Sweep sweep, Values arrays, const Machine& machine) {
  return SweepBuilder(builder, std::move(sweep), std::move(arrays), machine).build();
}

}  // namespace nybble::opt::attention
