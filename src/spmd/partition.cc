#include "spmd/partition.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "spmd/collectives.h"

namespace nybble::spmd {
namespace {

using ir::Builder;
using ir::Op;
using ir::Sharding;
using ir::Value;
using ir::Values;
using Role = ir::ShardingAttrs::Role;

// A block of x, taken from one operand if x is a concatenation.
Value block_of(Builder& builder, Value x, Dims start, const Dims& dims) {
  for (bool descended = true; descended && x.op() == Op::Concatenate && x.dims() != dims;) {
    const int64_t axis = x.node->attrs<ir::AxisAttrs>().axis;
    int64_t offset = start[axis];
    descended = false;
    for (const Value part : x.node->operands) {
      if (offset >= 0 && offset + dims[axis] <= part.dims()[axis]) {
        x = part;
        start[axis] = offset;
        descended = true;
        break;
      }
      offset -= part.dims()[axis];
    }
  }
  Dims limit = start;
  for (size_t axis = 0; axis < dims.size(); ++axis) limit[axis] += dims[axis];
  return builder.slice(x, start, limit, Dims(dims.size(), 1));
}

// A part of an unreduced array that adds nothing to the part x.
Value spare_part(Builder& builder, Value x, const Sharding& sharding) {
  return sharding.reduction == Op::Add ? builder.splat(x.shape(), 0) : x;
}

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

// From one value for each tile, in the order of Sharding::tiles().
Value join_tiles(Builder& builder, std::span<const Value> tiles, const Sharding& sharding,
                 size_t axis = 0) {
  if (axis == sharding.dims.size()) {
    Value whole = tiles[0];
    for (const Value part : tiles.subspan(1))
      whole = builder.binary(sharding.reduction, whole, part);
    return whole;
  }
  const size_t size = tiles.size() / sharding.dims[axis].count;
  Values parts;
  for (size_t first = 0; first < tiles.size(); first += size) {
    parts.push_back(join_tiles(builder, tiles.subspan(first, size), sharding, axis + 1));
  }
  return builder.concatenate(parts, axis);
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

// Within a per-device body, a device cuts out its own tile, and asks its peers for theirs.
class WithinDevice {
 public:
  explicit WithinDevice(const ir::Grid& grid) : grid_(grid) {}

  std::optional<Values> operator()(Builder& builder, const ir::Node& node) const {
    if (const auto* call = node.attributes.find<ir::PerDeviceAttrs>()) {
      return ir::rewrite_into(builder, *call->body, node.operands, *this);
    }
    const auto* mark = node.attributes.find<ir::ShardingAttrs>();
    if (mark == nullptr) return std::nullopt;
    const Value x = node.operands[0];
    if (mark->role == Role::Hint || mark->sharding.is_replicated()) return Values{x};
    if (mark->role == Role::Split) return Values{own_tile(builder, x, mark->sharding)};
    const std::vector<Dims> groups = mark->sharding.tiles().groups(grid_.partitions);
    const Collectives peers(builder, device_groups(groups, GroupMode::CrossPartition, grid_),
                            grid_.size());
    return Values{join_tiles(builder, peers.from_each(x), mark->sharding)};
  }

 private:
  Value own_part(Builder& builder, const ir::Split& split, int64_t scale) const {
    Dims table(grid_.size());
    for (size_t i = 0; i < table.size(); ++i) table[i] = split.part_of(i % grid_.partitions);
    return builder.binary(Op::Multiply,
                          builder.convert(device_entry(builder, table), ElementType::I64),
                          builder.scalar(ElementType::I64, scale));
  }

  Value own_tile(Builder& builder, Value x, const Sharding& sharding) const {
    const Dims dims = sharding.tile_dims(x.dims());
    Values starts;
    for (int axis = 0; axis < x.rank(); ++axis) {
      starts.push_back(own_part(builder, sharding.dims[axis], dims[axis]));
    }
    const Value tile = builder.dynamic_slice(x, starts, dims);
    if (sharding.unreduced.count == 1) return tile;
    const Value is_spare =
        builder.convert(own_part(builder, sharding.unreduced, 1), ElementType::Bool);
    return builder.select(builder.broadcast(is_spare, dims), spare_part(builder, tile, sharding),
                          tile);
  }

  ir::Grid grid_;
};

class WholeArrays {
 public:
  explicit WholeArrays(const ir::Grid& grid) : grid_(grid) {}

  // A Split stays until the body that uses it has been seen, and is then dead.
  std::optional<Values> operator()(Builder& builder, const ir::Node& node) const {
    if (const auto* call = node.attributes.find<ir::PerDeviceAttrs>()) {
      return run_on_each(builder, *call->body, node.operands);
    }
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
                   ir::PerDeviceAttrs{ir::rewrite(body, WithinDevice(grid_)), grid_.partitions}};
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
