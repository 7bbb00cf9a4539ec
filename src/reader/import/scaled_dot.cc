#include "reader/import/scaled_dot.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ir/dot.h"
#include "ir/match.h"

namespace nybble::reader {
namespace {

using ir::Op;
using ir::Value;

// How one axis is cut into blocks. A block is made of runs of `step` elements that begin `stride`
// apart, so that stride / step blocks interleave.
struct Blocking {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t step = 1;
};

struct Scaling {
  Value scale;
  Value zero_point;  // Optional.
  // One entry for each axis, or none. A missing entry, like a 0, asks for the default.
  Dims sizes, strides, steps;

  Blocking along(int axis, const Shape& values) const {
    const auto entry = [&](const Dims& list) {
      require(list.empty() || std::ssize(list) == values.rank(),
              "{} should have an entry for each dimension of {}", list, values);
      return list.empty() ? 0 : list[axis];
    };
    const int64_t length = values.dims[axis];
    const int64_t blocks = scale.dims()[axis];
    Blocking blocking{entry(sizes), entry(strides), entry(steps)};
    if (blocking.size == 0) {
      require(blocks > 0 && length % blocks == 0, "the scale {} does not divide {} into blocks",
              scale.shape(), values);
      blocking.size = length / blocks;
    }
    require(blocking.size > 0 && ceil_div(length, blocking.size) <= blocks,
            "the scale {} does not cover {} with blocks of {}", scale.shape(), values, sizes);
    if (blocking.stride == blocking.step) return {std::min(blocking.size, length)};
    require(blocking.step > 0 && blocking.stride > 0 && blocking.size % blocking.step == 0 &&
                blocking.stride % blocking.step == 0 &&
                length % checked_mul(blocking.size / blocking.step, blocking.stride) == 0,
            "blocks of {} with a stride of {} and a step of {} do not tile dimension {} of {}",
            blocking.size, blocking.stride, blocking.step, axis, values);
    return blocking;
  }
};

// This is the form that lower_dots multiplies in place.
Value apply_scale(ir::Builder& builder, Value values, const Scaling& scaling, ElementType type) {
  const Value scale = scaling.scale;
  if ((ir::splat_number(scale) == 1.0 && !scaling.zero_point) || values.count() == 0) return values;
  require(scale.rank() == values.rank(), "the scale {} does not fit {}", scale.shape(),
          values.shape());
  require(!scaling.zero_point || scaling.zero_point.dims() == scale.dims(),
          "the zero points must have the dimensions of the scale {}", scale.shape());
  Dims padding, used, blocked, outer_axes;
  for (int axis = 0; axis < values.rank(); ++axis) {
    const Blocking blocking = scaling.along(axis, values.shape());
    const int64_t blocks = ceil_div(values.dims()[axis], blocking.size);
    const int64_t interleaved = blocking.stride / blocking.step;
    padding.push_back(blocks * blocking.size - values.dims()[axis]);
    used.push_back(blocks);
    outer_axes.push_back(blocked.size());
    blocked.insert(blocked.end(), {blocks / interleaved, blocking.size / blocking.step});
    if (interleaved == 1) continue;
    outer_axes.push_back(blocked.size());
    blocked.insert(blocked.end(), {interleaved, blocking.step});
  }
  const Dims zeros(values.rank(), 0);
  const Dims ones(values.rank(), 1);
  const auto spread = [&](Value x) {
    x = builder.slice(builder.convert(x, type), zeros, used, ones);
    return builder.broadcast(builder.reshape(x, pick(blocked, outer_axes)), blocked, outer_axes);
  };
  const Value padded =
      builder.pad(builder.convert(values, type), builder.scalar(type, 0), zeros, padding, zeros);
  Value x = builder.reshape(padded, blocked);
  if (scaling.zero_point) x = builder.binary(Op::Subtract, x, spread(scaling.zero_point));
  x = builder.reshape(builder.binary(Op::Multiply, x, spread(scale)), padded.dims());
  return builder.slice(x, zeros, values.dims(), ones);
}

// Each stored element goes to the slot that its index names, in a group of zeros.
Value densify(ir::Builder& builder, Value values, Value indices, const Dictionary& config) {
  if (config.integer("num_non_zero") != 1) unimplemented("only 1:N sparsity is supported");
  const int64_t axis = config.integer("dimension");
  const int64_t slots = config.integer("block_size");
  const int64_t stride = config.integer("stride");
  validate_axes({&axis, 1}, values.rank(), "the sparse dimension");
  const int64_t stored = values.dims()[axis];
  require(slots > 0 && stride > 0 && stored % stride == 0,
          "groups of {} with a stride of {} do not tile dimension {} of {}", slots, stride, axis,
          values.shape());
  require(is_integer(indices.type()) && indices.dims() == values.dims(),
          "the sparsity indices {} do not fit {}", indices.shape(), values.shape());
  if (is_float(values.type()) && !info(values.type()).format.has_zero()) {
    values = builder.convert(values, ElementType::F32);
  }
  Dims dense = values.dims();
  dense[axis] = checked_mul(stored, slots);
  Dims grouped = values.dims();
  grouped[axis] = stride;
  grouped.insert(grouped.begin() + axis, {stored / stride, slots});
  const Dims kept = other_axes(std::ssize(grouped), Dims{axis + 1});
  const auto spread = [&](Value x) {
    return builder.broadcast(builder.reshape(x, pick(grouped, kept)), grouped, kept);
  };
  const Value slot = spread(builder.convert(indices, ElementType::I32));
  const Value is_kept = builder.binary(Op::Equal, slot, builder.iota(slot.shape(), axis + 1));
  return builder.reshape(
      builder.select(is_kept, spread(values), builder.splat({values.type(), grouped}, 0)), dense);
}

// Scales apply in at least F32, unless they and the result are all integers.
ElementType scaled_type(ElementType result, ElementType scale) {
  if (is_complex(result) || (is_integer(result) && is_integer(scale))) return result;
  return bit_width(result) == 64 ? ElementType::F64 : ElementType::F32;
}

// Null if there is none for that side. VHLO writes a missing configuration as a type.
const Dictionary* side_config(const Site& site, std::string_view name, std::string_view side) {
  const Attribute* both = site.attributes.find(name);
  if (both == nullptr || both->kind == Attribute::Kind::Type) return nullptr;
  const Attribute* config = both->as_dictionary().find(side);
  return config == nullptr ? nullptr : &config->as_dictionary();
}

// The decomposition of this composite is never used. JAX's rounds everything to bf16, and ZML's
// cannot run.
ir::Values import_scaled_dot(Site& site) {
  const Dictionary& attributes = site.attributes.get("composite_attributes").as_dictionary();
  const auto numbers = attributes.get("dimension_numbers").as_array();
  require(numbers.size() == 2 && numbers[0]->as_array().size() == 2 &&
              numbers[1]->as_array().size() == 2,
          "dimension_numbers must be [[lhs contracting, rhs contracting], [lhs batch, rhs batch]]");
  const auto axes = [&](int kind, int side) { return numbers[kind]->items[side]->as_integers(); };
  const ElementType result = site.result_element();
  const ElementType type = result == ElementType::F64 ? result : ElementType::F32;
  const auto scaled = [&](Value values, Value scale) {
    if (scale.rank() == 0) scale = site.builder.reshape(scale, Dims(values.rank(), 1));
    return apply_scale(site.builder, values, {scale}, type);
  };
  const Value lhs = scaled(site.operand(0), site.operand(2));
  const Value rhs = scaled(site.operand(1), site.operand(3));
  return {
      ir::dot(site.builder, lhs, rhs, {axes(1, 0), axes(1, 1), axes(0, 0), axes(0, 1)}, result)};
}

constexpr OpImporter kImporters[] = {
    {"composite xla.scaled_dot", 4, import_scaled_dot},
};

}  // namespace

ir::Values dense_dot_operands(const Site& site) {
  ir::Values sides = site.operand_range(0, 2);
  Dims extras;
  const auto extra = [&](const Dictionary& config, std::string_view name) {
    const int64_t index = extras.emplace_back(config.integer(name));
    require(index >= 2 && index < std::ssize(site.operands), "{} = {} is not an extra operand",
            name, index);
    return site.operands[index];
  };
  for (const std::string_view side : {"lhs", "rhs"}) {
    Value& x = sides[side == "lhs" ? 0 : 1];
    if (const Dictionary* config = side_config(site, "block_scaling_config", side)) {
      const Scaling scaling{
          extra(*config, "scale_idx"),
          config->find("zero_idx") != nullptr ? extra(*config, "zero_idx") : Value(),
          config->integers("block_sizes"), config->integers("strides"), config->integers("steps")};
      x = apply_scale(site.builder, x, scaling,
                      scaled_type(site.result_element(), scaling.scale.type()));
    }
    if (const Dictionary* config = side_config(site, "sparsity_config", side)) {
      x = densify(site.builder, x, extra(*config, "idx"), *config);
    }
  }
  for (int64_t index = 2; index < std::ssize(site.operands); ++index) {
    require(std::ranges::count(extras, index) > 0,
            "operand {} is not named by block_scaling_config or sparsity_config", index);
  }
  return sides;
}

OpImporters scaled_dot_importers() { return kImporters; }

}  // namespace nybble::reader
