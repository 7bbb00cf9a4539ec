#include "opt/attention/chunk_order.h"

#include <algorithm>

#include "ir/sort.h"
#include "opt/attention/pieces.h"
#include "opt/attention/tile.h"

namespace nybble::opt::attention {
namespace {

using ElementType::I32;
using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;
using Mask = Masks::Mask;

Value kept_scores(Tile& tile, const Masks& masks) {
  Builder& builder = tile.builder();
  Value all;
  for (const auto& [keeps, term, limit] : masks.masks) {
    Value kept = tile.wide(term);
    if (keeps == Mask::IfAbove || keeps == Mask::IfBelow) {
      kept = builder.convert(kept, bit_width(kept.type()) < 32 ? ElementType::F32 : kept.type());
      const Value bound = builder.splat(kept.shape(), limit);
      kept = keeps == Mask::IfAbove ? builder.binary(Op::LessEqual, kept, bound)
                                    : builder.binary(Op::LessEqual, bound, kept);
    }
    if (keeps != Mask::IfTrue) kept = builder.unary(Op::Not, kept);
    all = all ? builder.binary(Op::And, all, kept) : kept;
  }
  return all;
}

// The outer axes along which a mask changes.
Dims find_mask_axes(const Sweep& sweep, const Masks& masks) {
  const std::vector<const Input*> inputs = masks.inputs(sweep);
  Dims axes = sweep.space.outer_axes();
  std::erase_if(axes, [&](int64_t axis) {
    return std::ranges::all_of(inputs,
                               [&](const Input* x) { return x->access.strides[axis] == 0; });
  });
  return axes;
}

Value positions_of_ones_first(Builder& builder, Value flags) {
  const ir::Region is_greater = ir::make_region(
      std::vector<Shape>(4, {I32, {}}),
      [](Builder& inner, const Values& x) { return Values{inner.binary(Op::Less, x[1], x[0])}; });
  return ir::sort(builder, {flags, builder.iota(flags.shape(), 1)}, 1, is_greater)[1];
}

}  // namespace

Values order_chunks(Builder& builder, const Sweep& sweep, const Tiling& tiling, const Masks& masks,
                    const Values& arrays) {
  const Dims axes = find_mask_axes(sweep, masks);
  const Dims sizes = pick(sweep.space.dims, axes);
  const int64_t blocks = tiling.blocks.count();
  const Dims chunks = {tiling.chunks.count(), tiling.chunks.size};
  Tiling whole_rows = tiling;
  whole_rows.chunks.size = tiling.chunks.total;
  whole_rows.are_keys_inner = true;
  const auto look_at_block = [&](Builder& inner, Value piece, const Values& own) {
    Tile tile(inner, sweep, whole_rows, own);
    tile.enter(axes, tile.with(Op::Divide, piece, blocks));
    tile.enter_block(tile.with(Op::Remainder, piece, blocks));
    const Value keys = inner.reduce(kept_scores(tile, masks), {0}, Op::Or);
    const Value padded =
        inner.pad(keys, inner.scalar(keys.type(), 0), {0}, {product(chunks) - keys.count()}, {0});
    return Values{inner.reduce(inner.reshape(padded, chunks), {1}, Op::Or)};
  };
  // With no other operands, layers that share a mask share this work too.
  Values operands(arrays.size(), builder.scalar(I32, 0));
  for (const Input* input : masks.inputs(sweep))
    operands[input - sweep.inputs.data()] = arrays[input - sweep.inputs.data()];
  const Value live =
      builder.convert(in_pieces(builder, product(sizes) * blocks, operands, look_at_block)[0], I32);

  const Dims outer = sweep.space.outer_axes();
  const Dims outer_sizes = pick(sweep.space.dims, outer);
  Dims places;
  for (const int64_t axis : axes) places.push_back(std::ranges::find(outer, axis) - outer.begin());
  places.push_back(std::ssize(outer));
  Values results = {positions_of_ones_first(builder, live), builder.reduce(live, {1}, Op::Add)};
  for (Value& result : results) {
    const Dims each = {result.count() / product(sizes)};
    result = builder.broadcast(builder.reshape(result, concat(sizes, each)),
                               concat(outer_sizes, each), places);
    result = builder.reshape(result, {product(outer_sizes), blocks, each[0] / blocks});
  }
  return results;
}

}  // namespace nybble::opt::attention
