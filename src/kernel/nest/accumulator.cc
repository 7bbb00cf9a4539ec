#include "kernel/nest/accumulator.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "ir/match.h"
#include "kernel/code/reg_ops.h"

namespace nybble::kernel {

namespace {

using ir::Op;

bool is_float_sum(const ir::Node& node) {
  return is_float(node.shape().type) &&
         (node.op == Op::SumProducts || ir::monoid_of(*node.regions[0]) == Op::Add);
}

}  // namespace

bool adds_in_blocks(const ir::Node& node) {
  if (node.op == Op::Scatter) return false;
  return is_float_sum(node) || (node.op == Op::Cumulate ? node.attrs<ir::CumulateAttrs>().regroups
                                                        : node.attrs<ir::ReduceAttrs>().regroups);
}

bool is_compensated(const ir::Node& node) { return node.op == Op::Cumulate && is_float_sum(node); }

Accumulator::Accumulator(Builder& builder, const ir::Node& node, Elements& elements, int lanes,
                         bool across_lanes)
    : builder_(builder),
      node_(node),
      lanes_(lanes),
      across_lanes_(across_lanes),
      in_blocks_(adds_in_blocks(node)),
      levels_(1) {
  const size_t count = node.shapes.size();
  for (size_t i = 0; i < count; ++i) {
    const ElementType type = node.shapes[i].type;
    Reg initial = node.op == Op::SumProducts ? immediate(builder, type, 0)
                                             : elements.at(node.operands[count + i], Index());
    const auto monoid =
        across_lanes && !node.regions.empty() ? ir::monoid_of(*node.regions[0]) : std::nullopt;
    if (monoid) {
      withheld_.push_back(initial);
      initial = immediate(builder, type, ir::identity_bits(*monoid, type));
    }
    levels_[0].variables.push_back(builder.variable(builder.splat(initial, lanes)));
  }
  if (is_compensated(node))
    excess_ = builder.variable(builder.splat(constant_like(levels_[0].variables[0], 0), lanes));
}

Accumulator::Regs Accumulator::current(const Level& level) {
  Regs values = level.variables;
  for (Reg& value : values) value = builder_.get(value);
  return values;
}

Accumulator::Regs Accumulator::merge(Regs a, const Regs& b) {
  if (node_.op == Op::SumProducts) return {a[0] + b[0]};
  a.insert(a.end(), b.begin(), b.end());
  return apply_region(builder_, *node_.regions[0], a);
}

Accumulator::Regs Accumulator::lanes_of(Regs values, int first, int count) {
  for (Reg& value : values) value = builder_.extract(value, first, count);
  return values;
}

void Accumulator::store(const Level& level, const Regs& values, int lanes) {
  const Regs old = current(level);
  for (size_t i = 0; i < values.size(); ++i)
    builder_.set(level.variables[i], builder_.insert(old[i], builder_.splat(values[i], lanes), 0));
}

Accumulator::Regs Accumulator::add_to(const Level& level, const Regs& terms, int lanes) {
  Regs after = merge(lanes_of(current(level), 0, lanes), terms);
  if (level.has_started) {
    const Reg has_started = builder_.get(level.has_started);
    for (size_t i = 0; i < after.size(); ++i) after[i] = select(has_started, after[i], terms[i]);
    builder_.set(level.has_started, builder_.constant_bits(Type::Mask, 1));
  }
  store(level, after, lanes);
  return after;
}

Accumulator::Regs Accumulator::add(const Regs& sources, int lanes) {
  if (lanes > lanes_) {
    for (int first = 0; first < lanes; first += lanes_) {
      const int count = std::min(lanes_, lanes - first);
      add(lanes_of(sources, first, count), count);
    }
    return {};
  }
  const Level& level = levels_.back();
  if (node_.op == Op::SumProducts) {
    const Reg sum = lanes_of(current(level), 0, lanes)[0];
    store(level, {add_product(sum, sources[0], sources[1])}, lanes);
    return {};
  }
  Regs after = add_to(level, sources, lanes);
  if (level.before.empty()) return after;
  return excess_ ? Regs{level.before[0] + (after[0] - builder_.get(excess_))}
                 : merge(level.before, after);
}

void Accumulator::open_block() {
  if (!in_blocks_) return;
  const Level& outer = levels_.back();
  Level block;
  const bool is_sum = is_float_sum(node_);
  for (const Reg model : outer.variables) {
    const Reg start = is_sum ? constant_like(model, -0.0) : constant_like(model, 0);
    block.variables.push_back(builder_.variable(builder_.splat(start, lanes_)));
  }
  if (!is_sum) block.has_started = builder_.variable(builder_.constant_bits(Type::Mask, 0));
  if (node_.op == Op::Cumulate) block.before = current(outer);
  if (!outer.before.empty()) {
    block.before = merge(outer.before, block.before);
    for (size_t i = 0; i < block.before.size(); ++i)
      block.before[i] = select(builder_.get(outer.has_started), block.before[i], outer.before[i]);
  }
  levels_.push_back(std::move(block));
}

void Accumulator::close_block() {
  if (!in_blocks_) return;
  const Regs totals = current(levels_.back());
  levels_.pop_back();
  if (excess_) return add_compensated(totals[0]);
  add_to(levels_.back(), totals, lanes_);
}

// The new total is the block's last result, and the excess is its exact rounding error.
void Accumulator::add_compensated(Reg block_total) {
  const Reg before = current(levels_[0])[0];
  const Reg term = block_total - builder_.get(excess_);
  const Reg total = before + term;
  const Reg added = total - before;
  const Reg excess = ((total - added) - before) + (added - term);
  store(levels_[0], {total}, lanes_);
  builder_.set(excess_, select(abs(excess) < std::numeric_limits<double>::infinity(), excess, 0));
}

Accumulator::Regs Accumulator::totals() {
  Regs totals = current(levels_[0]);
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
  if (node_.op == Op::SumProducts) return {finish_products(totals[0], node_.shape().type)};
  return withheld_.empty() ? totals : merge(withheld_, totals);
}

}  // namespace nybble::kernel
