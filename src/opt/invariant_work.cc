#include "opt/invariant_work.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "ir/match.h"
#include "ir/routine.h"
#include "opt/dots/small_products.h"

namespace nybble::opt {
namespace {

using ir::Node;
using ir::Op;
using ir::OpKind;
using ir::Value;

constexpr int64_t kNegligibleBytes = 4096;
// For all the values that are larger than their sources. Beyond a cache, loading is no faster.
constexpr int64_t kMostGrownBytes = 64 << 20;
// Instructions for an element: those that take as long as loading it, and as storing it first.
constexpr double kLoadCost = 12;
constexpr double kStoreCost = 4;

bool is_fused(const Node& node) {
  return node.kind() == OpKind::Elementwise || node.kind() == OpKind::Movement ||
         node.op == Op::Reshape || node.op == Op::Iota;
}

// Of an invariant value.
struct Making {
  double cost = 0;          // Along the dearest path to it.
  double element_cost = 0;  // With all that fuses into it.
  int64_t source_bytes = 0;
};

double own_cost(const Node& node) {
  if (node.op == Op::Routine) return node.attrs<ir::RoutineAttrs>().routine->flops();
  if (node.kind() == OpKind::Nest) return static_cast<double>(ir::nest_points(node));
  if (node.kind() == OpKind::Elementwise)
    return info(node.op).cost * static_cast<double>(node.shape().count());
  const bool is_unbounded =
      node.kind() == OpKind::Control || (node.kind() == OpKind::Opaque && node.op != Op::Barrier);
  return is_unbounded ? std::numeric_limits<double>::infinity() : 0;
}

Making making_of(const Node& node, Value result, const std::vector<Making>& makings) {
  const double own = own_cost(node);
  const auto count = static_cast<double>(std::max<int64_t>(result.count(), 1));
  Making making{own, own / count};
  for (const Value operand : node.operands) {
    const Making& from = makings[operand.id()];
    making.cost = std::max(making.cost, own + from.cost);
    making.element_cost +=
        from.element_cost * std::min(static_cast<double>(operand.count()) / count, 1.0);
    making.source_bytes += std::min(from.source_bytes, operand.shape().bytes());
  }
  return is_fused(node) ? making : Making{making.cost, 0, result.shape().bytes()};
}

// What the nodes that stay want of a value, in one run.
struct Want {
  double elements = 0;
  bool in_memory = false;
};

class Chooser {
 public:
  Chooser(const ir::Graph& graph, const Repetition& repetition)
      : graph_(graph),
        times_(repetition.times),
        is_invariant_(find_invariants(graph, repetition)),
        makings_(graph.value_count),
        wants_(graph.value_count) {
    for (const auto& node : graph.nodes) {
      for (const Value result : node->results()) {
        if (is_invariant_[result.id()]) makings_[result.id()] = making_of(*node, result, makings_);
      }
    }
  }

  std::vector<InvariantWork> choose() {
    for (const Value result : graph_.results) want(result, static_cast<double>(result.count()));
    std::vector<InvariantWork> chosen;
    for (const auto& node : std::views::reverse(graph_.nodes)) {
      if (node->shapes.empty() || !is_invariant_[node->first_value_id]) {
        pass_on(*node, std::numeric_limits<double>::infinity());
        continue;
      }
      for (const Value result : node->results()) {
        const auto [elements, in_memory] = wants_[result.id()];
        if (elements == 0) continue;
        if (!is_worth_storing(result)) {
          pass_on(*node, elements);
          continue;
        }
        const double stores = in_memory ? kStoreCost * static_cast<double>(result.count()) : 0;
        chosen.push_back({result, makings_[result.id()].cost + (is_fused(*node) ? stores : 0)});
      }
    }
    return chosen;
  }

 private:
  void want(Value value, double elements) { wants_[value.id()].elements += elements; }

  // A node stays, and so many elements of it are computed.
  void pass_on(const Node& node, double elements) {
    const bool selects = node.op == Op::View || node.op == Op::Gather;
    if (selects) elements = std::min(elements, static_cast<double>(node.shape().count()));
    for (const Value operand : node.operands) {
      want(operand, std::min(elements, static_cast<double>(operand.count())));
      wants_[operand.id()].in_memory |=
          node.op == Op::Routine || node.op == Op::CustomCall ||
          (node.op == Op::Reshape && wants_[node.first_value_id].in_memory);
    }
  }

  bool is_worth_storing(Value value) {
    const Node& node = *value.node;
    if (node.kind() == OpKind::Source || node.op == Op::Reshape) return false;
    if (!is_fused(node)) return true;
    const auto [elements, in_memory] = wants_[value.id()];
    const auto* view = node.attributes.find<ir::ViewAttrs>();
    if (view != nullptr && (!in_memory || ir::is_dense(value.dims(), view->strides))) return false;
    const int64_t bytes = value.shape().bytes();
    if (bytes <= kNegligibleBytes) return true;
    if (times_ * elements <= static_cast<double>(value.count())) return false;
    const Making& making = makings_[value.id()];
    if (bytes <= making.source_bytes) return true;
    if ((!in_memory && making.element_cost < kLoadCost) || bytes > kMostGrownBytes - grown_bytes_ ||
        dots::comes_from_low_bits(value)) {
      return false;
    }
    grown_bytes_ += bytes;
    return true;
  }

  const ir::Graph& graph_;
  double times_;
  std::vector<bool> is_invariant_;
  std::vector<Making> makings_;
  std::vector<Want> wants_;
  int64_t grown_bytes_ = 0;
};

}  // namespace

std::vector<bool> find_invariants(const ir::Graph& graph, const Repetition& repetition) {
  std::vector<bool> found(graph.value_count);
  for (size_t i = 0; i < graph.parameters.size(); ++i)
    found[graph.parameters[i].id()] = repetition.is_fixed[i];
  for (const auto& node : graph.nodes) {
    if (node->op == Op::Parameter || node->has_effects || !repetition.may_move(*node) ||
        !std::ranges::all_of(node->operands, [&](Value x) -> bool { return found[x.id()]; })) {
      continue;
    }
    std::fill_n(found.begin() + node->first_value_id, node->shapes.size(), true);
  }
  return found;
}

std::vector<InvariantWork> choose_invariant_work(const ir::Graph& graph,
                                                 const Repetition& repetition) {
  return Chooser(graph, repetition).choose();
}

ir::Values build_needed(ir::Builder& builder, const ir::Graph& graph, ir::Values known,
                        ir::Values wanted, bool with_effects) {
  std::vector<bool> is_needed(graph.nodes.size());
  const auto need = [&](const ir::Values& values) {
    for (const Value x : values) is_needed[x.node->id] = is_needed[x.node->id] || !known[x.id()];
  };
  need(wanted);
  for (const auto& node : std::views::reverse(graph.nodes)) {
    if (with_effects && node->has_effects) is_needed[node->id] = true;
    if (is_needed[node->id]) need(node->operands);
  }
  for (const auto& node : graph.nodes) {
    if (!is_needed[node->id]) continue;
    Node draft = *node;
    for (Value& operand : draft.operands) operand = known[operand.id()];
    builder.set_location(node->location);
    std::ranges::copy(builder.add(std::move(draft)), known.begin() + node->first_value_id);
  }
  for (Value& value : wanted) value = known[value.id()];
  return wanted;
}

}  // namespace nybble::opt
