#include "spmd/device_body.h"

#include "ir/rewrite.h"
#include "spmd/collectives.h"
#include "spmd/tiles.h"

namespace nybble::spmd {
namespace {

using ir::Builder;
using ir::Op;
using ir::Sharding;
using ir::Value;
using ir::Values;
using Role = ir::ShardingAttrs::Role;

class WithinDevice {
 public:
  explicit WithinDevice(const ir::Grid& grid) : grid_(grid) {}

  std::optional<Values> operator()(Builder& builder, const ir::Node& node) const {
    if (const auto* call = node.attributes.find<ir::PerDeviceAttrs>()) {
      return ir::rewrite_into(builder, *call->body, node.operands, *this);
    }
    if (node.attributes.find<ir::ShardingNoteAttrs>() != nullptr) return Values();
    const auto* mark = node.attributes.find<ir::ShardingAttrs>();
    if (mark == nullptr) return std::nullopt;
    const Value x = node.operands[0];
    if (mark->role == Role::Hint || mark->sharding.is_replicated()) return Values{x};
    if (mark->role == Role::Split) return Values{own_tile(builder, x, mark->sharding)};
    const std::vector<Dims> groups = mark->sharding.tiles().groups(grid_.partitions);
    const Collectives peers(builder, device_groups(groups, GroupMode::CrossPartition, grid_),
                            grid_);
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

}  // namespace

ir::Region flatten_device_body(const ir::Graph& body, const ir::Grid& grid) {
  return ir::rewrite(body, WithinDevice(grid));
}

}  // namespace nybble::spmd
