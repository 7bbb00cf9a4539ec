#include "opt/members/demands.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/match.h"

namespace nybble::opt {
namespace {

using ir::Op;
using ir::Value;
using ir::Values;

constexpr int64_t kStepsPerValue = 16;

// The array of which a loop's condition asks whether any element is true.
Value tested_mask(const ir::Graph& condition) {
  const ir::Node& test = *ir::strip_reshapes(condition.results[0]).node;
  const bool is_any = test.op == Op::Reduce && ir::monoid_of(*test.regions[0]) == Op::Or &&
                      ir::splat_bits(test.operands[1]) == 0;
  return is_any ? test.operands[0] : Value();
}

bool keeps_unless(Value result, Value carried, Value mask) {
  if (result.op() != Op::Select || result.node->operands[2] != carried) return false;
  const Value chosen = ir::strip_reshapes(result.node->operands[0]);
  return chosen == mask || (chosen.op() == Op::View && chosen.node->operands[0] == mask);
}

// The body with the mask as one more result, if the loop is masked.
ir::Region masked_body(const ir::Node& loop) {
  if (!tested_mask(*loop.regions[0])) return nullptr;
  ir::Region body =
      ir::make_region(ir::shapes_of(loop.operands), [&](ir::Builder& builder, const Values& all) {
        Values results = builder.inline_graph(*loop.regions[1], all);
        const Value test = ir::strip_reshapes(builder.inline_graph(*loop.regions[0], all)[0]);
        results.push_back(ir::strip_reshapes(test.node->operands[0]));
        return results;
      });
  for (size_t i = 0; i < loop.shapes.size(); ++i) {
    if (!keeps_unless(body->results[i], body->parameters[i], body->results.back())) return nullptr;
  }
  return body;
}

int64_t open(Scope& scope) {
  int64_t values = scope.graph->value_count;
  scope.strides.resize(values);
  for (const auto& node : scope.graph->nodes) {
    if (node->op != Op::While && node->op != Op::Case) continue;
    const ir::Region masked = node->op == Op::While ? masked_body(*node) : nullptr;
    std::vector<ir::Region> regions = masked ? std::vector{masked} : node->regions;
    if (node->op == Op::While) std::ranges::reverse(regions);
    for (const ir::Region& region : regions) {
      Scope& inner = *scope.inner[node->id].emplace_back(
          std::make_unique<Scope>(Scope{region, &scope, node.get()}));
      if (masked) inner.mask = masked->results.back();
      values += open(inner);
    }
  }
  return values;
}

size_t position_of(const Values& values, Value value) {
  return std::ranges::find(values, value) - values.begin();
}

}  // namespace

Demands::Demands(const ir::Node& loop, int64_t members) : cutting_{members, 1} {
  root_.graph =
      ir::make_region(ir::shapes_of(loop.operands), [&](ir::Builder& builder, const Values& all) {
        ir::Node alone = loop;
        for (size_t i = 0; i < all.size(); ++i) {
          const std::optional<uint64_t> bits = ir::splat_bits(loop.operands[i]);
          alone.operands[i] = bits ? builder.splat_bits(all[i].shape(), *bits) : all[i];
        }
        return builder.add(std::move(alone));
      });
  budget_ = kStepsPerValue * open(root_);
}

bool Demands::try_to_add(int result, int64_t stride) {
  added_.clear();
  pending_.clear();
  want(root_, loop().result(result), stride);
  while (!pending_.empty()) {
    const Demand demand = pending_.back();
    pending_.pop_back();
    if (--budget_ >= 0 && follow(demand)) continue;
    for (Dims* strides : added_) strides->pop_back();
    return false;
  }
  return true;
}

bool Demands::follow(const Demand& demand) {
  const auto& [scope, value, stride] = demand;
  const ir::Node& node = *value.node;
  Dims& known = scope->strides[value.id()];
  if (std::ranges::count(known, stride) > 0) return true;
  const bool has_own_results =
      node.op == Op::While || node.op == Op::Case || node.op == Op::Barrier;
  const bool is_passed = node.op == Op::Parameter && scope->parent != nullptr;
  const bool takes_one = has_own_results || is_passed || value == scope->mask;
  if ((takes_one && !known.empty()) || !cutting_.can_narrow(value.shape(), stride)) return false;
  known.push_back(stride);
  added_.push_back(&known);

  if (is_passed) {
    follow_parameter(demand);
  } else if (node.op == Op::Barrier) {
    want(*scope, node.operands[value.index], stride);
  } else if (has_own_results) {
    follow_control(demand);
  } else if (node.kind() != ir::OpKind::Source) {
    const std::optional<int64_t> first = stride_in_first_result(value, stride);
    const auto strides = first ? cutting_.operand_strides(node, *first) : std::nullopt;
    if (!strides) return false;
    for (size_t i = 0; i < strides->size(); ++i) want(*scope, node.operands[i], (*strides)[i]);
  }
  return true;
}

void Demands::follow_parameter(const Demand& demand) {
  const auto& [scope, value, stride] = demand;
  const ir::Node& owner = *scope->owner;
  const size_t position = position_of(scope->graph->parameters, value);
  // Every region of the op has the same parameters.
  for (const auto& sibling : scope->parent->inner[owner.id])
    want(*sibling, sibling->graph->parameters[position], stride);
  if (owner.op == Op::Case) return want(*scope->parent, owner.operands[position + 1], stride);
  want(*scope->parent, owner.operands[position], stride);
  if (position < owner.shapes.size())
    want(*scope->parent, owner.result(static_cast<int>(position)), stride);
}

void Demands::follow_control(const Demand& demand) {
  const auto& [scope, value, stride] = demand;
  const ir::Node& node = *value.node;
  const auto& inner = scope->inner[node.id];
  if (node.op == Op::Case) {
    want(*scope, node.operands[0], 0);
    for (const auto& branch : inner) want(*branch, branch->graph->results[value.index], stride);
    return;
  }
  want(*inner[0], inner[0]->graph->results[value.index], stride);
  want(*inner[0], inner[0]->graph->parameters[value.index], stride);
  if (inner.size() > 1) want(*inner[1], inner[1]->graph->results[0], 0);
}

}  // namespace nybble::opt
