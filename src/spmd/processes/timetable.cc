#include "spmd/processes/timetable.h"

#include <algorithm>

namespace nybble::spmd {
namespace {

using ir::Node;
using ir::Op;
using ir::Value;

bool is_small_op(const Node& node) {
  switch (node.kind()) {
    case ir::OpKind::Source:
    case ir::OpKind::Elementwise:
    case ir::OpKind::Alias:
    case ir::OpKind::Movement:
      return true;
    default:
      return node.attributes.find<ir::ShardingAttrs>() != nullptr;
  }
}

}  // namespace

bool is_large_op(const Node& node) { return node.op == Op::Dot || node.op == Op::Convolution; }

Timetable::Timetable(const ir::Graph& graph, Arrays& arrays, Visit visit)
    : graph_(graph),
      arrays_(arrays),
      visit_(std::move(visit)),
      is_visited_(graph.nodes.size()),
      uses_(graph.value_count),
      last_user_(graph.value_count) {
  for (const auto& node : graph.nodes) {
    for (const Value operand : node->operands) {
      ++uses_[operand.id()];
      last_user_[operand.id()] = node.get();
    }
  }
  for (const Value result : graph.results) last_user_[result.id()] = nullptr;
}

bool Timetable::is_ready(Value value) const {
  return is_visited_[value.node->id] && !arrays_.is_under_way(value);
}

void Timetable::visit_with_operands(const Node& node) {
  if (is_visited_[node.id]) return;
  is_visited_[node.id] = true;
  std::vector<const Node*> due = {&node};
  for (size_t i = 0; i < due.size(); ++i) {
    for (const Value operand : due[i]->operands) {
      if (is_visited_[operand.node->id]) continue;
      is_visited_[operand.node->id] = true;
      due.push_back(operand.node);
    }
  }
  std::ranges::sort(due, {}, &Node::id);
  for (const Node* next : std::span(due).first(due.size() - 1)) visit_(*next);
  // A large op looks ahead while it is visited, and must not find its own results.
  is_visited_[node.id] = false;
  visit_(node);
  is_visited_[node.id] = true;
}

void Timetable::run() {
  for (const auto& node : graph_.nodes) {
    if (node->op == Op::Add && !is_visited_[node->id]) arrays_.keep_terms_for(*node);
    if (!is_small_op(*node) ||
        std::ranges::all_of(node->operands, [&](Value x) { return is_ready(x); })) {
      visit_with_operands(*node);
    }
  }
  for (const auto& node : graph_.nodes) visit_with_operands(*node);
}

const Node* Timetable::large_op_after(const Node& node) const {
  for (const auto& later : std::span(graph_.nodes).subspan(node.id + 1)) {
    if (is_large_op(*later)) return later.get();
  }
  return nullptr;
}

bool Timetable::is_near(Value value, int depth) const {
  constexpr int kMostDepth = 4;
  if (is_visited_[value.node->id]) return is_ready(value);
  return depth < kMostDepth && is_small_op(*value.node) &&
         std::ranges::all_of(value.node->operands, [&](Value x) { return is_near(x, depth + 1); });
}

bool Timetable::bring_forward(Value value) {
  if (!is_near(value, 0)) return false;
  visit_with_operands(*value.node);
  return is_ready(value);
}

bool Timetable::joins_another_sum(Value value) const {
  const Node* user = last_user_[value.id()];
  const auto may_be_sum = [](Value x) {
    return is_large_op(*x.node) || x.node->kind() == ir::OpKind::Nest || x.op() == Op::Add;
  };
  return uses_[value.id()] == 1 && user != nullptr && user->op == Op::Add &&
         std::ranges::all_of(user->operands, may_be_sum);
}

}  // namespace nybble::spmd
