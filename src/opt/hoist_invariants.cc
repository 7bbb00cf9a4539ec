#include "opt/hoist_invariants.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "ir/trip_count.h"
#include "opt/tidy_loop.h"

namespace nybble::opt {
namespace {

using ir::Builder;
using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;

constexpr int64_t kNegligibleBytes = 4096;

Node with_operands(const Node& node, const Values& mapped) {
  Node draft = node;
  for (Value& operand : draft.operands) operand = mapped[operand.id()];
  return draft;
}

std::optional<Values> hoist(Builder& outer, const Node& loop) {
  if (loop.op != Op::While) return std::nullopt;
  const ir::Graph& body = *loop.regions[1];

  // Copy every invariant node outside; the builder drops the copies that nothing takes.
  Values outside(body.value_count);
  std::vector<int64_t> stored_bytes(body.value_count);
  for (size_t i = loop.shapes.size(); i < loop.operands.size(); ++i) {
    outside[body.parameters[i].id()] = loop.operands[i];
    stored_bytes[body.parameters[i].id()] = loop.operands[i].shape().bytes();
  }
  const bool always_runs = ir::trip_count(loop).value_or(0) > 0;
  Values hoisted;
  for (const auto& node : body.nodes) {
    // What might fail or never end must not run for a loop that does not.
    const bool is_safe = always_runs || (node->kind() != ir::OpKind::Control &&
                                         node->op != Op::CustomCall && node->op != Op::PerDevice);
    if (node->op == Op::Parameter || node->has_effects || !is_safe ||
        !std::ranges::all_of(node->operands,
                             [&](Value x) { return static_cast<bool>(outside[x.id()]); })) {
      continue;
    }
    int64_t source_bytes = 0;
    for (const Value operand : node->operands) source_bytes += stored_bytes[operand.id()];
    const bool is_free =
        node->kind() == ir::OpKind::Source || node->op == Op::View || node->op == Op::Reshape;
    const bool is_fused =
        node->kind() == ir::OpKind::Elementwise || node->kind() == ir::OpKind::Movement;
    const bool moves = !is_free && (!is_fused || node->shape().bytes() <=
                                                     std::max(source_bytes, kNegligibleBytes));
    const Values copies = outer.add(with_operands(*node, outside));
    for (const Value result : node->results()) {
      outside[result.id()] = copies[result.index];
      const int64_t bytes = result.shape().bytes();
      stored_bytes[result.id()] =
          moves || node->op == Op::Constant ? bytes : std::min(source_bytes, bytes);
      if (moves) hoisted.push_back(result);
    }
  }
  if (hoisted.empty()) return std::nullopt;

  Node draft = loop;
  for (const Value value : hoisted) draft.operands.push_back(outside[value.id()]);
  const std::vector<Shape> shapes = ir::shapes_of(draft.operands);
  draft.regions[0] = ir::make_region(shapes, [&](Builder& inner, const Values& parameters) {
    return inner.inline_graph(*loop.regions[0],
                              {parameters.begin(), parameters.begin() + loop.operands.size()});
  });
  draft.regions[1] = ir::make_region(shapes, [&](Builder& inner, const Values& parameters) {
    Values inside(body.value_count);
    for (size_t i = 0; i < parameters.size(); ++i) {
      inside[(i < body.parameters.size() ? body.parameters[i] : hoisted[i - body.parameters.size()])
                 .id()] = parameters[i];
    }
    for (const auto& node : body.nodes) {
      if (!node->shapes.empty() && inside[node->first_value_id]) continue;
      std::ranges::copy(inner.add(with_operands(*node, inside)),
                        inside.begin() + node->first_value_id);
    }
    Values results = body.results;
    for (Value& result : results) result = inside[result.id()];
    return results;
  });
  const std::optional<Values> tidied = tidy_loop(outer, draft);
  return tidied ? tidied : outer.add(std::move(draft));
}

}  // namespace

ir::Region hoist_invariants(const ir::Region& graph, const Settings& /*settings*/) {
  return ir::contains(*graph, Op::While) ? ir::rewrite(*graph, hoist) : graph;
}

}  // namespace nybble::opt
