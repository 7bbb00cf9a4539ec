#include "spmd/partition.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "spmd/device_body.h"
#include "spmd/tiles.h"

namespace nybble::spmd {
namespace {

using ir::Builder;
using ir::Op;
using ir::Sharding;
using ir::Value;
using ir::Values;
using Role = ir::ShardingAttrs::Role;

// One of the parts that reduce to x. If x is such a reduction already, its terms are kept.
Value term_of(Builder& builder, Value x, const Sharding& sharding, int64_t index) {
  for (int64_t last = sharding.unreduced.count - 1; last > 0; --last) {
    const bool has_terms = x.op() == sharding.reduction;
    if (index == last) return has_terms ? x.node->operands[1] : spare_part(builder, x, sharding);
    if (has_terms) x = x.node->operands[0];
  }
  return x;
}

Value tile_of(Builder& builder, Value x, const Sharding& sharding, int64_t partition) {
  const Dims dims = sharding.tile_dims(x.dims());
  Dims start = dims;
  for (int axis = 0; axis < x.rank(); ++axis) start[axis] *= sharding.dims[axis].part_of(partition);
  return term_of(builder, block_of(builder, x, start, dims), sharding,
                 sharding.unreduced.part_of(partition));
}

// Takes each tile from the first partition that holds it.
Value join(Builder& builder, const Sharding& sharding, int64_t partitions,
           FunctionRef<Value(int64_t partition)> held_by) {
  const ir::Split all = sharding.tiles();
  Values tiles(all.count);
  for (int64_t partition = partitions; partition-- > 0;) {
    tiles[all.part_of(partition)] = held_by(partition);
  }
  return join_tiles(builder, tiles, sharding);
}

class WholeArrays {
 public:
  explicit WholeArrays(const ir::Grid& grid) : grid_(grid) {}

  // A Split stays until the body that uses it has been seen, and is then dead.
  std::optional<Values> operator()(Builder& builder, const ir::Node& node) const {
    if (const auto* call = node.attributes.find<ir::PerDeviceAttrs>()) {
      return run_on_each(builder, *call->body, node.operands);
    }
    if (node.attributes.find<ir::ShardingNoteAttrs>() != nullptr) return Values();
    const auto* mark = node.attributes.find<ir::ShardingAttrs>();
    if (mark == nullptr || mark->role == Role::Split) return std::nullopt;
    if (mark->role == Role::Hint) return node.operands;
    return Values{join(builder, mark->sharding, grid_.partitions, [&](int64_t partition) {
      return as_seen_by(builder, node.operands[0], partition);
    })};
  }

 private:
  Value as_seen_by(Builder& builder, Value x, int64_t partition) const {
    if (const auto* mark = x.node->attributes.find<ir::ShardingAttrs>()) {
      return tile_of(builder, x.node->operands[0], mark->sharding, partition);
    }
    if (const auto* call = x.node->attributes.find<ir::PerDeviceAttrs>()) {
      return x.node->result(x.index + partition * call->body->results.size());
    }
    return x;
  }

  Values run_on_each(Builder& builder, const ir::Graph& body, const Values& operands) const {
    ir::Node draft{Op::PerDevice,
                   {},
                   {},
                   ir::PerDeviceAttrs{flatten_device_body(body, grid_), grid_.partitions}};
    for (int64_t partition = 0; partition < grid_.partitions; ++partition) {
      for (const Value x : operands) draft.operands.push_back(as_seen_by(builder, x, partition));
      for (const Value result : body.results) draft.shapes.push_back(result.shape());
    }
    Values results = builder.add(std::move(draft));
    results.resize(body.results.size());
    return results;
  }

  ir::Grid grid_;
};

}  // namespace

ir::Region partition(const ir::Graph& graph, const ir::Grid& grid,
                     const std::vector<Sharding>& parameters,
                     const std::vector<Sharding>& results) {
  Builder builder;
  const size_t count = parameters.size();
  Values tiles;
  for (int64_t partition = 0; partition < grid.partitions; ++partition) {
    for (size_t i = 0; i < count; ++i) {
      const Shape& whole = graph.parameters[i].shape();
      tiles.push_back(builder.parameter({whole.type, parameters[i].tile_dims(whole.dims)}));
    }
  }
  Values arguments;
  for (size_t i = 0; i < count; ++i) {
    arguments.push_back(join(builder, parameters[i], grid.partitions,
                             [&](int64_t partition) { return tiles[partition * count + i]; }));
  }
  const Values wholes = ir::rewrite_into(builder, graph, arguments, WholeArrays(grid));
  tiles.clear();
  for (int64_t partition = 0; partition < grid.partitions; ++partition) {
    for (size_t i = 0; i < wholes.size(); ++i) {
      tiles.push_back(tile_of(builder, wholes[i], results[i], partition));
    }
  }
  return builder.finish(tiles);
}

}  // namespace nybble::spmd
