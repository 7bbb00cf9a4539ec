#include "kernel/nest/elements.h"

#include "base/arithmetic.h"
#include "ir/match.h"
#include "kernel/code/reg_ops.h"
#include "kernel/lowering/elementwise.h"
#include "kernel/nest/index_maps.h"

namespace nybble::kernel {

using ir::Op;

namespace {

Reg wide_enough(Reg index, ElementType type, int64_t limit) {
  if (index.lanes() > 1 && limit < INT32_MAX) return index;
  return is_signed(type) ? convert(index, Type::I64) : convert_unsigned(index, Type::I64);
}

}  // namespace

Reg clamped_index(Reg index, ElementType type, int64_t limit) {
  index = wide_enough(index, type, limit);
  return is_signed(type) ? min(max(index, 0), limit)
                         : select(less_unsigned(index, limit), index, limit);
}

Reg immediate(Builder& builder, ElementType type, uint64_t bits) {
  return from_storage(builder.constant_bits(storage_type(type), bits), type);
}

std::vector<Reg> apply_region(Builder& builder, const ir::Graph& region,
                              std::span<const Reg> arguments) {
  std::vector<Reg> values(region.value_count);
  for (size_t i = 0; i < arguments.size(); ++i) values[region.parameters[i].id()] = arguments[i];
  const auto regs_of = [&](const ir::Values& wanted) {
    std::vector<Reg> regs;
    regs.reserve(wanted.size());
    for (const ir::Value value : wanted) regs.push_back(values[value.id()]);
    return regs;
  };
  for (const auto& node : region.nodes) {
    if (node->op == Op::Parameter) continue;
    const Tensor* constant = ir::constant_of(node->result());
    values[node->first_value_id] = constant != nullptr
                                       ? immediate(builder, constant->shape.type, constant->bits(0))
                                       : lower_elementwise(*node, regs_of(node->operands));
  }
  return regs_of(region.results);
}

Reg add_product(Reg sum, Reg a, Reg b) {
  return is_float(sum.type()) ? fma(a, b, sum) : sum + a * b;
}

Reg finish_products(Reg sum, ElementType type) {
  return bit_width(type) < 32 ? from_storage(sum & low_mask(bit_width(type)), type) : sum;
}

Reg Elements::at(ir::Value value, const Index& index, Reg mask) {
  if (!space_.is_guarded(index)) mask = {};
  return at(value, points_.try_emplace({index, mask.id}, Point{index, mask}).first->second);
}

Reg Elements::at(ir::Value value, Point& point) {
  value = ir::strip_reshapes(value);
  if (const auto known = point.values.find(value.id()); known != point.values.end())
    return known->second;
  const Reg result = compute(value, point);
  return point.values[value.id()] = result;
}

Reg Elements::compute(ir::Value value, Point& point) {
  if (const auto input = inputs_.find(value.id()); input != inputs_.end()) {
    return addressing_.load(input->second, value.shape(), point.index, point.mask);
  }
  const ir::Node& node = *value.node;
  if (node.kind() == ir::OpKind::Elementwise) {
    Reg operands[3];
    for (size_t i = 0; i < node.operands.size(); ++i) operands[i] = at(node.operands[i], point);
    return lower_elementwise(node, {operands, node.operands.size()});
  }
  if (node.op == Op::Constant)
    return immediate(builder_, value.type(), ir::constant_of(value)->bits(0));
  if (node.op == Op::Iota) return addressing_.value(point.index, register_type(value.type()));
  if (node.op == Op::Gather) {
    const auto& gather = node.attrs<ir::GatherAttrs>();
    const Index position =
        indexed(node, point.index, value.dims(), gather.strides, gather.ranges, point.mask);
    return at(node.operands[0], position, point.mask);
  }
  return node.kind() == ir::OpKind::Movement ? moved(node, point) : reduced(node, point);
}

Index Elements::indexed(const ir::Node& node, const Index& flat, const Dims& dims,
                        const Dims& strides, const std::vector<ir::IndexRange>& ranges, Reg mask,
                        Reg* valid) {
  Index position = strided_position(space_, flat, dims, strides);
  const size_t first = node.operands.size() - ranges.size();
  for (size_t i = 0; i < ranges.size(); ++i) {
    const ir::Value operand = node.operands[first + i];
    const auto [limit, stride] = ranges[i];
    Reg index = at(operand, flat, mask);
    if (valid != nullptr) {
      index = wide_enough(index, operand.type(), limit);
      *valid = *valid & less_unsigned(index, limit + 1);
    } else if (clamps_by_branches_) {
      const Reg wide = wide_enough(index, operand.type(), limit);
      index = builder_.patch(less_unsigned(builder_.index(limit), wide), wide,
                             [&] { return clamped_index(index, operand.type(), limit); });
    } else {
      index = clamped_index(index, operand.type(), limit);
    }
    const AxisSet axes = index.lanes() > 1 ? AxisSet{1} << kLaneAxis : 0;
    position = position + space_.data(limit, axes, index) * stride;
  }
  return position;
}

Reg Elements::moved(const ir::Node& node, const Point& point) {
  const std::vector<Piece> pieces = pieces_of(space_, node, point.index);
  // No piece applies in a place that an outer mask excludes.
  if (pieces.empty()) return immediate(builder_, node.shape().type, 0);
  Reg result;
  for (size_t i = pieces.size(); i-- > 0;) {
    Reg applies = builder_.constant_bits(Type::Mask, 1);
    for (const auto& [index, extent] : pieces[i].conditions)
      applies = applies & addressing_.within(index, extent);
    const Reg element =
        at(pieces[i].operand, pieces[i].index, point.mask ? point.mask & applies : applies);
    result = result ? select(applies, element, result) : element;
  }
  return result;
}

Reg Elements::reduced(const ir::Node& node, const Point& point) {
  const ElementType type = node.shape().type;
  const bool sums_products = node.op == Op::SumProducts;
  Reg total = sums_products ? immediate(builder_, type, 0) : at(node.operands[1], Index());
  for (const Index& element : reduced_elements(space_, node, point.index)) {
    const Reg operands[] = {total, at(node.operands[0], element, point.mask)};
    total = sums_products
                ? add_product(total, operands[1], at(node.operands[1], element, point.mask))
                : apply_region(builder_, *node.regions[0], operands)[0];
  }
  return sums_products ? finish_products(total, type) : total;
}

}  // namespace nybble::kernel
