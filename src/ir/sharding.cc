#include "ir/sharding.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "base/join.h"

namespace nybble::ir {
namespace {

Shape marked_shape(Shape shape, const ShardingAttrs& attrs) {
  const Sharding& sharding = attrs.sharding;
  require(sharding.dims.size() == shape.rank(), "the sharding {} does not suit {}",
          to_string(sharding), shape);
  if (attrs.role == ShardingAttrs::Role::Split) shape.dims = sharding.tile_dims(shape.dims);
  for (int axis = 0; attrs.role == ShardingAttrs::Role::Join && axis < shape.rank(); ++axis) {
    shape.dims[axis] = checked_mul(shape.dims[axis], sharding.dims[axis].count);
  }
  return shape;
}

}  // namespace

Split Split::then(const Split& minor) const {
  if (count == 1) return minor;
  Split both{checked_mul(count, minor.count), parts};
  for (size_t i = 0; i < parts.size(); ++i) {
    both.parts[i] = parts[i] * minor.count + minor.part_of(i);
  }
  return both;
}

std::vector<Dims> Split::groups(int64_t partitions) const {
  std::vector<Dims> groups(partitions / count, Dims(count));
  Dims seen(count);
  for (int64_t partition = 0; partition < partitions; ++partition) {
    groups[seen[part_of(partition)]++][part_of(partition)] = partition;
  }
  return groups;
}

Split Sharding::tiles() const {
  Split all;
  for (const Split& split : dims) all = all.then(split);
  return all.then(unreduced);
}

bool Sharding::is_balanced() const {
  const Split all = tiles();
  if (all.count == 1) return true;
  if (all.count > std::ssize(all.parts)) return false;
  Dims holders(all.count);
  for (const int64_t part : all.parts) ++holders[part];
  return std::ranges::count(holders, holders[0]) == all.count;
}

bool Sharding::divides(const Dims& whole) const {
  return std::ranges::equal(
      whole, dims, [](int64_t size, const Split& split) { return size % split.count == 0; });
}

Dims Sharding::tile_dims(const Dims& whole) const {
  require(divides(whole), "the sharding {} does not cut {} into equal tiles", to_string(*this),
          whole);
  Dims tile = whole;
  for (size_t axis = 0; axis < dims.size(); ++axis) tile[axis] /= dims[axis].count;
  return tile;
}

std::string to_string(const Sharding& sharding) {
  const Split tiles = sharding.tiles();
  if (tiles.count == 1) return "{replicated}";
  Dims order = sequence(std::ssize(tiles.parts));
  std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(tiles.parts[i], i); });
  Dims counts;
  for (const Split& split : sharding.dims) counts.push_back(split.count);
  const int64_t copies = std::ssize(order) / tiles.count;
  std::string tail = copies > 1 ? " last_tile_dim_replicate" : "";
  if (sharding.unreduced.count > 1) {
    counts.push_back(sharding.unreduced.count);
    tail = copies > 1 ? " last_tile_dims={unreduced, replicated}" : " last_tile_dims={unreduced}";
  }
  if (copies > 1) counts.push_back(copies);
  return fmt::format("{{devices={}{}{}}}", counts, joined(order, ","), tail);
}

std::string ShardingAttrs::describe() const {
  constexpr std::array kNames = {"sharding", "split", "join"};
  return fmt::format("{} {}", kNames[static_cast<size_t>(role)], to_string(sharding)) +
         (sharding.reduction == Op::Add ? "" : fmt::format(" {}", info(sharding.reduction).name)) +
         (open_axes.empty() ? "" : fmt::format(" open={}", open_axes));
}

void ShardingAttrs::verify(const Node& node) const {
  require(node.operands.size() == 1 &&
              node.shapes == std::vector{marked_shape(node.operands[0].shape(), *this)},
          "the result does not follow from the operand and its sharding");
  require(sharding.is_balanced(), "the sharding {} uses a mesh axis twice", to_string(sharding));
  validate_axes(open_axes, node.shape().rank(), "the open dimensions");
}

std::string ShardingNoteAttrs::describe() const {
  return fmt::format("{} {:?}", role == Role::Group ? "sharding_group" : "inspect_sharding", key);
}

void ShardingNoteAttrs::verify(const Node& node) const {
  require(node.operands.size() == 1 && node.shapes.empty(), "expected one operand and no result");
}

std::string HostRuleAttrs::describe() const { return fmt::format("custom_partitioning {:?}", key); }

void HostRuleAttrs::verify(const Node& node) const {
  if (arrays.empty()) return;
  std::vector<Shape> shapes = shapes_of(node.operands);
  shapes.insert(shapes.end(), node.shapes.begin(), node.shapes.end());
  const auto suits = [&](const AxisFactors& axes, const Shape& shape) {
    for (const Dims& factors : axes) {
      validate_axes(factors, static_cast<int>(sizes.size()), "the factors of a dimension");
    }
    return std::ssize(axes) == shape.rank();
  };
  require(std::ranges::equal(arrays, shapes, suits) &&
              std::ranges::all_of(sizes, [](int64_t size) { return size >= 0; }),
          "the sharding rule does not suit the operands and results");
}

Value mark_sharding(Builder& builder, Value x, const ShardingAttrs& attrs) {
  return builder.add({Op::CustomCall, {x}, {marked_shape(x.shape(), attrs)}, attrs})[0];
}

}  // namespace nybble::ir
