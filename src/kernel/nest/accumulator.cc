#include "kernel/nest/accumulator.h"

#include <bit>

#include "ir/match.h"
#include "kernel/reg_ops.h"

namespace nybble::kernel {

Accumulator::Accumulator(Builder& builder, const ir::Node& node, Elements& elements, int lanes,
                         bool across_lanes)
    : builder_(builder), node_(node), lanes_(lanes), across_lanes_(across_lanes) {
  const size_t count = node.shapes.size();
  for (size_t i = 0; i < count; ++i) {
    const ElementType type = node.shapes[i].type;
    Reg initial = node.op == ir::Op::SumProducts ? immediate(builder, type, 0)
                                                 : elements.at(node.operands[count + i], Index());
    const auto monoid =
        across_lanes && !node.regions.empty() ? ir::monoid_of(*node.regions[0]) : std::nullopt;
    if (monoid) {
      withheld_.push_back(initial);
      initial = immediate(builder, type, ir::identity_bits(*monoid, type));
    }
    variables_.push_back(builder.variable(builder.splat(initial, lanes)));
  }
}

Accumulator::Regs Accumulator::current() {
  Regs values = variables_;
  for (Reg& value : values) value = builder_.get(value);
  return values;
}

Accumulator::Regs Accumulator::merge(Regs a, const Regs& b) {
  if (node_.op == ir::Op::SumProducts) return {a[0] + b[0]};
  a.insert(a.end(), b.begin(), b.end());
  return apply_region(builder_, *node_.regions[0], a);
}

Accumulator::Regs Accumulator::lanes_of(Regs values, int first, int count) {
  for (Reg& value : values) value = builder_.extract(value, first, count);
  return values;
}

Accumulator::Regs Accumulator::add(const Regs& sources, int lanes) {
  const Regs before = current();
  const Regs active = lanes_of(before, 0, lanes);
  Regs after = node_.op == ir::Op::SumProducts
                   ? Regs{add_product(active[0], sources[0], sources[1])}
                   : merge(active, sources);
  for (size_t i = 0; i < after.size(); ++i) {
    builder_.set(variables_[i], builder_.insert(before[i], builder_.splat(after[i], lanes), 0));
  }
  return after;
}

Accumulator::Regs Accumulator::totals() {
  Regs totals = current();
  for (int lanes = across_lanes_ ? lanes_ : 1; lanes > 1;) {
    const int kept = static_cast<int>(std::bit_ceil(static_cast<unsigned>(lanes)) / 2);
    const int folded = lanes - kept;
    const Regs merged = merge(lanes_of(totals, 0, folded), lanes_of(totals, kept, folded));
    for (size_t i = 0; i < totals.size(); ++i) {
      totals[i] = builder_.insert(builder_.extract(totals[i], 0, kept),
                                  builder_.splat(merged[i], folded), 0);
    }
    lanes = kept;
  }
  if (node_.op == ir::Op::SumProducts) return {finish_products(totals[0], node_.shape().type)};
  return withheld_.empty() ? totals : merge(withheld_, totals);
}

}  // namespace nybble::kernel
