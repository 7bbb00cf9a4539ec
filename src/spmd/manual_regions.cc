#include "spmd/manual_regions.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ir/devices.h"
#include "ir/sharding.h"

namespace nybble::spmd {
namespace {

using ir::Builder;
using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;
using Role = ir::ShardingAttrs::Role;

// A body had better make these again than be handed them: splats, iotas and other constants.
bool is_literal(Value value) {
  while (value.op() == Op::View || value.op() == Op::Reshape) value = value.node->operands[0];
  return value.op() == Op::Constant || value.op() == Op::Iota;
}

Value copy_literal(Builder& builder, Value value) {
  Node draft = *value.node;
  for (Value& operand : draft.operands) operand = copy_literal(builder, operand);
  return builder.add(std::move(draft))[0];
}

// Copies a graph in order. Per-device ops wait until something outside needs one of them, and then
// all go into one body.
class Outliner {
 public:
  explicit Outliner(const ir::Graph& graph)
      : graph_(graph),
        copies_(graph.value_count),
        varies_(graph.value_count),
        last_use_(graph.value_count, -1) {
    for (const auto& node : graph.nodes) {
      for (const Value operand : node->operands) last_use_[operand.id()] = node->id;
    }
    for (const Value result : graph.results) last_use_[result.id()] = end();
  }

  ir::Region run() {
    for (const Value x : graph_.parameters) copies_[x.id()] = builder_.parameter(x.shape());
    for (const auto& node : graph_.nodes) {
      if (node->op != Op::Parameter) visit(*node);
    }
    close_body(end());
    return builder_.finish(copies_of(graph_.results));
  }

  // A token, like any empty array, is the same everywhere.
  bool any_varies(const Values& values) const {
    return std::ranges::any_of(values, [&](Value x) { return varies_[x.id()] && x.count() > 0; });
  }

 private:
  int end() const { return static_cast<int>(graph_.nodes.size()); }

  bool any_waits(const Values& values) const {
    return std::ranges::any_of(values, [&](Value x) { return !copies_[x.id()]; });
  }

  Values copies_of(Values values) const {
    for (Value& value : values) value = copies_[value.id()];
    return values;
  }

  void visit(const Node& node) {
    const bool varies = any_varies(node.operands);
    const auto* mark = node.attributes.find<ir::ShardingAttrs>();
    if (mark != nullptr && mark->role == Role::Join) return copy(node, false);
    if (varies && any_waits(node.operands)) return defer(node);
    if (mark != nullptr && mark->role == Role::Hint) return copy(node, varies);
    if (node.attributes.find<ir::PerDeviceAttrs>() != nullptr) return copy(node, true);
    if (varies || node.op == Op::DeviceId || node.op == Op::Collective) return defer(node);
    if (node.kind() != ir::OpKind::Control) return copy(node, mark != nullptr);

    // A loop or a branch either holds whole manual regions, or is a part of one.
    Node draft = node;
    for (ir::Region& region : draft.regions) {
      Outliner inner(*region);
      const ir::Region outlined = inner.run();
      if (inner.any_varies(region->results)) return defer(node);
      region = outlined;
    }
    copy(draft, false);
  }

  void copy(const Node& node, bool varies) {
    if (any_waits(node.operands) || node.has_effects) close_body(node.id);
    Node draft = node;
    draft.operands = copies_of(node.operands);
    std::ranges::copy(builder_.add(std::move(draft)), copies_.begin() + node.first_value_id);
    std::fill_n(varies_.begin() + node.first_value_id, node.shapes.size(), varies);
  }

  void defer(const Node& node) {
    waiting_.push_back(&node);
    std::fill_n(varies_.begin() + node.first_value_id, node.shapes.size(), true);
  }

  // The body gives the values that the node at `position`, or a later one, uses.
  void close_body(int position) {
    if (waiting_.empty()) return;
    Builder body;
    Node call{Op::PerDevice};
    std::unordered_map<int, Value> inner;
    Values needed;
    Values results;
    for (const Node* node : std::exchange(waiting_, {})) {
      Node draft = *node;
      for (Value& operand : draft.operands) {
        Value& within = inner[operand.id()];
        if (!within && is_literal(operand)) within = copy_literal(body, operand);
        if (!within) {
          within = body.parameter(operand.shape());
          call.operands.push_back(copies_[operand.id()]);
        }
        operand = within;
      }
      const Values made = body.add(std::move(draft));
      for (const Value result : node->results()) {
        inner[result.id()] = made[result.index];
        if (last_use_[result.id()] < position) continue;
        needed.push_back(result);
        results.push_back(made[result.index]);
      }
    }
    call.shapes = ir::shapes_of(results);
    call.attributes = ir::PerDeviceAttrs{body.finish(results)};
    const Values outer = builder_.add(std::move(call));
    for (size_t i = 0; i < needed.size(); ++i) copies_[needed[i].id()] = outer[i];
  }

  const ir::Graph& graph_;
  Builder builder_;
  std::vector<const Node*> waiting_;
  // By the id of a value of the old graph:
  Values copies_;             // Null while it waits.
  std::vector<bool> varies_;  // From one device to another.
  std::vector<int> last_use_;
};

}  // namespace

ir::Region outline_manual_regions(const ir::Graph& graph) { return Outliner(graph).run(); }

}  // namespace nybble::spmd
