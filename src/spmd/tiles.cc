#include "spmd/tiles.h"

namespace nybble::spmd {

using ir::Builder;
using ir::Op;
using ir::Sharding;
using ir::Value;
using ir::Values;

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

Value spare_part(Builder& builder, Value x, const Sharding& sharding) {
  return sharding.reduction == Op::Add ? builder.splat(x.shape(), 0) : x;
}

Value join_tiles(Builder& builder, std::span<const Value> tiles, const Sharding& sharding,
                 size_t axis) {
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

}  // namespace nybble::spmd
