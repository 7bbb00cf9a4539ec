#include "opt/attention/block.h"

#include <algorithm>

#include "ir/dot.h"
#include "ir/match.h"
#include "ir/routine.h"

namespace nybble::opt::attention {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;

// Stores are extras too, from here on.
constexpr int kFirstStore = kLiveChunks + 1;

// Memory of which only what is written will be read. Filling it could cost more than the few tiles
// that a mask leaves. Its operand and its number keep it from being shared.
class Room final : public ir::Routine {
 public:
  explicit Room(int number) : number_(number) {}
  std::string describe() const override { return fmt::format("room {}", number_); }
  void run(const ir::RoutineCall& /*call*/) const override {}
  double flops() const override { return 0; }

 private:
  int number_;
};

Op combiner_of(const Outlet& outlet) {
  return outlet.kind == Outlet::Reduction
             ? ir::monoid_of(*outlet.node->regions[0]).value_or(Op::Add)
             : Op::Add;
}

double identity_of(const Outlet& outlet) {
  return combiner_of(outlet) == Op::Add ? 0 : -std::numeric_limits<double>::infinity();
}

Value stored_chunk(Builder& builder, Value store, Value chunk) {
  const Dims dims(store.dims().begin() + 1, store.dims().end());
  const ir::GatherAttrs gather{row_major_strides(dims), {{store.dims()[0] - 1, product(dims)}}};
  return builder.add(
      {Op::Gather, {store, builder.broadcast(chunk, dims)}, {{store.type(), dims}}, gather})[0];
}

// Overwrites or adds to the part of `target` that starts at `index` times `stride`.
Value update(Builder& builder, Value target, Value part, Value index, int64_t stride, bool adds) {
  const ir::ScatterAttrs scatter{
      row_major_strides(part.dims()), {{(target.count() - part.count()) / stride, stride}}, true};
  ir::Node draft{Op::Scatter,
                 {target, part, builder.broadcast(index, part.dims())},
                 {target.shape()},
                 scatter};
  if (adds) draft.regions = {ir::binary_region(Op::Add, part.type())};
  return builder.add(std::move(draft))[0];
}

}  // namespace

BlockBuilder::BlockBuilder(const Sweep& sweep, const Tiling& tiling, const Masks& masks)
    : sweep_(sweep), tiling_(tiling), masks_(masks) {
  std::vector<bool> is_wanted(sweep.terms.size());
  std::vector<bool> is_stored(sweep.terms.size());
  for (const Outlet& outlet : sweep.outlets) {
    passes_ = std::max(passes_, pass_of(outlet) + 1);
    is_wanted[outlet.term] = true;
  }
  for (size_t index = sweep.terms.size(); index-- > 0;) {
    const Term& term = sweep.terms[index];
    if (!is_wanted[index]) continue;
    for (const int operand : term.operands) {
      const Term& earlier = sweep.terms[operand];
      is_wanted[operand] = true;
      if (term.has_keys && earlier.has_keys && earlier.is_score && earlier.pass < term.pass)
        is_stored[operand] = true;
    }
  }
  for (int term = 0; term < is_stored.size() && tiling.chunks.count() > 1; ++term) {
    if (is_stored[term]) stored_terms_.push_back(term);
  }
}

int BlockBuilder::pass_of(const Outlet& outlet) const {
  return sweep_.terms[outlet.term].pass - (outlet.kind == Outlet::Reduction ? 1 : 0);
}

Shape BlockBuilder::shape_of(const Outlet& outlet) const {
  const ElementType type = outlet.node->shape().type;
  Shape shape{is_narrow_float(type) ? ElementType::F32 : type,
              {outlet.kind == Outlet::OverQueries ? tiling_.chunks.total : tiling_.blocks.size}};
  if (outlet.kind != Outlet::Reduction) shape.dims.push_back(product(outlet.features));
  return shape;
}

Values BlockBuilder::start(Builder& builder, Value piece) const {
  const bool has_one_tile = tiling_.chunks.count() == 1 && tiling_.blocks_of_strand() == 1;
  Values state;
  for (const Outlet& outlet : sweep_.outlets) {
    const bool is_carried = outlet.kind == Outlet::OverQueries && !has_one_tile;
    state.push_back(is_carried ? builder.splat(shape_of(outlet), 0) : Value());
  }
  const Dims dims = concat(Dims{tiling_.chunks.count()}, tiling_.tile_dims());
  for (const int term : stored_terms_) {
    state.push_back(ir::call_routine(builder, std::make_shared<Room>(term), {piece},
                                     {{sweep_.terms[term].value.type(), dims}})[0]);
  }
  return state;
}

// What all the chunks of a pass share is computed before them.
void BlockBuilder::load_block(Tile& tile, int pass) const {
  for (const Term& term : sweep_.terms) {
    if (term.kind == Term::Product) tile.matrix(term.inputs[0], !tiling_.are_keys_inner);
    if (!term.has_keys || term.pass != pass) continue;
    for (const int operand : term.operands) {
      if (!sweep_.terms[operand].has_keys) tile.row(operand);
    }
  }
  for (const Outlet& outlet : sweep_.outlets) {
    if (outlet.kind == Outlet::OverQueries && outlet.input >= 0) tile.matrix(outlet.input, false);
  }
}

Value BlockBuilder::part_of(Tile& tile, const Outlet& outlet) const {
  Builder& builder = tile.builder();
  const ElementType type = shape_of(outlet).type;
  if (outlet.kind == Outlet::Reduction) {
    Value x = builder.convert(tile.wide(sweep_.terms[outlet.term].operands[0]), type);
    if (combiner_of(outlet) == Op::Add) x = tile.without_repeats(x, true, 0);
    return builder.reduce(x, {tiling_.key_axis()}, combiner_of(outlet));
  }
  Value scores = tile.without_repeats(tile.wide(outlet.term), true, 0);
  const bool sums_queries = outlet.kind == Outlet::OverQueries;
  if (sums_queries) scores = tile.without_repeats(scores, false, 0);
  if (outlet.input < 0) {
    const Value sums =
        builder.reduce(builder.convert(scores, type),
                       {sums_queries ? tiling_.query_axis() : tiling_.key_axis()}, Op::Add);
    return builder.reshape(sums,
                           sums_queries ? Dims{sums.count(), 1} : tiling_.ordered(sums.count(), 1));
  }
  const bool highest = outlet.node->attrs<ir::DotAttrs>().highest;
  const Value other = tile.matrix(outlet.input, false);
  if (sums_queries)
    return ir::dot(builder, scores, other, {{}, {}, {tiling_.query_axis()}, {0}, highest}, type);
  return tiling_.are_keys_inner
             ? ir::dot(builder, scores, other, {{}, {}, {1}, {0}, highest}, type)
             : ir::dot(builder, other, scores, {{}, {}, {0}, {0}, highest}, type);
}

Value BlockBuilder::add_part(Tile& tile, const Outlet& outlet, Value total) const {
  const Value part = part_of(tile, outlet);
  if (!total) return part;
  if (part.shape() == total.shape()) return tile.builder().binary(combiner_of(outlet), total, part);
  return update(tile.builder(), total, part, tile.first_key(), part.dims()[1], true);
}

void BlockBuilder::visit_chunk(Tile& tile, int pass, Values& state) const {
  for (size_t i = 0; i < stored_terms_.size(); ++i) {
    const int term = stored_terms_[i];
    if (sweep_.terms[term].pass > pass) continue;
    Value& store = state[sweep_.outlets.size() + i];
    if (sweep_.terms[term].pass == pass) {
      const Value scores = tile.wide(term);
      store = update(tile.builder(), store, scores, tile.chunk(), scores.count(), false);
    }
    const Value whole = store ? store : tile.extra(kFirstStore + static_cast<int>(i));
    tile.define(term, stored_chunk(tile.builder(), whole, tile.chunk()));
  }
  for (size_t i = 0; i < sweep_.outlets.size(); ++i) {
    if (pass_of(sweep_.outlets[i]) == pass) state[i] = add_part(tile, sweep_.outlets[i], state[i]);
  }
}

// A query whose keys are all removed weighs them all, so the other chunks follow for its sake.
Value BlockBuilder::needs_more_chunks(Tile& tile, Value visited, const Values& state) const {
  Builder& builder = tile.builder();
  const auto outlet = std::ranges::find(sweep_.outlets, masks_.maximum, &Outlet::term);
  const Value maxima = outlet != sweep_.outlets.end() ? state[outlet - sweep_.outlets.begin()]
                                                      : tile.row(masks_.maximum);
  const Value are_high =
      builder.binary(Op::Less, builder.splat(maxima.shape(), kLeastMaximum), maxima);
  return builder.binary(Op::And, builder.unary(Op::Not, builder.reduce(are_high, {0}, Op::And)),
                        tile.with(Op::Less, visited, tiling_.chunks.count()));
}

void BlockBuilder::loop_over_chunks(Tile& tile, int pass, Values& state) const {
  Builder& builder = tile.builder();
  std::vector<size_t> slots;
  for (size_t i = 0; i < sweep_.outlets.size(); ++i) {
    const Outlet& outlet = sweep_.outlets[i];
    if (pass_of(outlet) != pass) continue;
    Shape shape = shape_of(outlet);
    if (!tiling_.are_keys_inner) std::ranges::reverse(shape.dims);
    if (outlet.kind != Outlet::OverQueries) state[i] = builder.splat(shape, identity_of(outlet));
    slots.push_back(i);
  }
  for (size_t i = 0; i < stored_terms_.size(); ++i) {
    if (sweep_.terms[stored_terms_[i]].pass == pass) slots.push_back(sweep_.outlets.size() + i);
    if (sweep_.terms[stored_terms_[i]].pass < pass)
      tile.extra(kFirstStore + static_cast<int>(i)) = state[sweep_.outlets.size() + i];
  }
  const auto pack = [&](const Values& all, Value visited) {
    Values carried;
    for (const size_t slot : slots) carried.push_back(all[slot]);
    carried.push_back(visited);
    return carried;
  };
  const auto unpack = [&](const Values& carried, Values all) {
    for (size_t i = 0; i < slots.size(); ++i) all[slots[i]] = carried[i];
    return all;
  };
  const bool skips = !masks_.masks.empty();
  const Values results = tile.loop(
      pack(state, builder.scalar(ElementType::I32, 0)),
      [&](Tile& inner, const Values& carried) {
        if (!skips) return inner.with(Op::Less, carried.back(), tiling_.chunks.count());
        const Value is_live =
            inner.builder().binary(Op::Less, carried.back(), inner.extra(kLiveChunks));
        if (pass > 0) return is_live;
        return inner.builder().binary(
            Op::Or, is_live,
            needs_more_chunks(inner, carried.back(), unpack(carried, Values(state.size()))));
      },
      [&](Tile& inner, const Values& carried) {
        const Value visited = carried.back();
        inner.enter_chunk(skips ? stored_chunk(inner.builder(), inner.extra(kChunkOrder), visited)
                                : visited);
        Values next = unpack(carried, Values(state.size()));
        visit_chunk(inner, pass, next);
        return pack(next, inner.with(Op::Add, visited, 1));
      });
  if (skips) tile.extra(kLiveChunks) = results.back();
  state = unpack(results, state);
}

Value BlockBuilder::finish(Tile& tile, const Outlet& outlet, Value total) const {
  Builder& builder = tile.builder();
  if (outlet.kind != Outlet::OverKeys) return total;
  if (outlet.divisor >= 0) {
    total = builder.binary(
        Op::Divide, total,
        builder.broadcast(tile.row(outlet.divisor), total.dims(), {tiling_.query_axis()}));
  }
  return tiling_.are_keys_inner ? total : builder.transpose(total, {1, 0});
}

Values BlockBuilder::build(Tile& tile, Values state) const {
  const bool has_one_chunk = tiling_.chunks.count() == 1;
  if (has_one_chunk) tile.enter_chunk(tile.builder().scalar(ElementType::I32, 0));
  for (int pass = 0; pass < passes_; ++pass) {
    load_block(tile, pass);
    has_one_chunk ? visit_chunk(tile, pass, state) : loop_over_chunks(tile, pass, state);
    for (size_t i = 0; i < sweep_.outlets.size(); ++i) {
      const Outlet& outlet = sweep_.outlets[i];
      if (outlet.kind == Outlet::Reduction && pass_of(outlet) == pass)
        tile.define(outlet.term, tile.builder().convert(state[i], outlet.node->shape().type));
    }
  }
  for (size_t i = 0; i < sweep_.outlets.size(); ++i)
    state[i] = finish(tile, sweep_.outlets[i], state[i]);
  return state;
}

}  // namespace nybble::opt::attention
