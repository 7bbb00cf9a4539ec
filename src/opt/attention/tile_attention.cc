#include "opt/attention/tile_attention.h"

#include <algorithm>

#include "opt/attention/build_sweep.h"
#include "opt/attention/find_sweeps.h"

namespace nybble::opt {
namespace {

using attention::Sweep;
using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;

// Copies a graph with each sweep in the place of its first outlet, after whatever it reads.
class Rebuilder {
 public:
  Rebuilder(ir::Builder& builder, const ir::Graph& graph, const std::vector<Sweep>& sweeps,
            const Settings& settings)
      : builder_(builder),
        graph_(graph),
        settings_(settings),
        sweep_of_(graph.nodes.size()),
        is_built_(graph.nodes.size()),
        mapped_(graph.value_count) {
    for (const Sweep& sweep : sweeps) {
      for (const attention::Outlet& outlet : sweep.outlets) sweep_of_[outlet.node->id] = &sweep;
    }
  }

  Values run(const Values& parameters) {
    for (size_t i = 0; i < parameters.size(); ++i) {
      mapped_[graph_.parameters[i].id()] = parameters[i];
      is_built_[graph_.parameters[i].node->id] = true;
    }
    for (const auto& node : graph_.nodes) build_with_operands(*node);
    return mapped(graph_.results);
  }

 private:
  Values mapped(Values values) const {
    for (Value& value : values) value = mapped_[value.id()];
    return values;
  }

  Values needs_of(const Node& node) const {
    if (sweep_of_[node.id] == nullptr) return node.operands;
    Values arrays;
    for (const attention::Input& input : sweep_of_[node.id]->inputs) arrays.push_back(input.array);
    return arrays;
  }

  void build_with_operands(const Node& wanted) {
    std::vector<const Node*> pending = {&wanted};
    while (!pending.empty()) {
      const Node& node = *pending.back();
      const size_t waiting = pending.size();
      for (const Value need : is_built_[node.id] ? Values() : needs_of(node)) {
        if (!is_built_[need.node->id]) pending.push_back(need.node);
      }
      if (pending.size() > waiting) continue;
      if (!is_built_[node.id]) build(node);
      pending.pop_back();
    }
  }

  void build(const Node& node) {
    builder_.set_location(node.location);
    const Sweep* sweep = sweep_of_[node.id];
    if (sweep == nullptr) {
      Node draft = node;
      draft.operands = mapped(node.operands);
      for (ir::Region& region : draft.regions) region = tile_attention(region, settings_);
      return record(node, builder_.add(std::move(draft)));
    }
    const Values results =
        build_sweep(builder_, *sweep, mapped(needs_of(node)), settings_.machine());
    auto result = results.begin();
    for (const attention::Outlet& outlet : sweep->outlets) {
      // What uses a reduction that is not given is dropped in the end.
      record(*outlet.node,
             {sweep->gives(outlet) ? *result++ : builder_.splat(outlet.node->shape(), 0)});
    }
  }

  void record(const Node& node, const Values& results) {
    std::ranges::copy(results, mapped_.begin() + node.first_value_id);
    is_built_[node.id] = true;
  }

  ir::Builder& builder_;
  const ir::Graph& graph_;
  const Settings& settings_;
  std::vector<const Sweep*> sweep_of_;  // By node.
  std::vector<bool> is_built_;
  Values mapped_;
};

}  // namespace

ir::Region tile_attention(const ir::Region& graph, const Settings& settings) {
  if (!ir::contains(*graph, attention::may_give_scores) || !ir::contains(*graph, Op::Reduce))
    return graph;
  std::vector<Sweep> sweeps;
  std::vector<bool> taken(graph->nodes.size());
  bool has_inner_scores = false;
  for (const auto& node : graph->nodes) {
    for (const ir::Region& region : node->regions)
      has_inner_scores |= ir::contains(*region, attention::may_give_scores);
    if (taken[node->id] || !attention::may_give_scores(*node)) continue;
    for (Sweep& sweep : attention::find_sweeps(*graph, *node, taken)) {
      for (const attention::Outlet& outlet : sweep.outlets) taken[outlet.node->id] = true;
      sweeps.push_back(std::move(sweep));
    }
  }
  if (sweeps.empty() && !has_inner_scores) return graph;
  return ir::make_region(ir::shapes_of(graph->parameters),
                         [&](ir::Builder& builder, const Values& parameters) {
                           return Rebuilder(builder, *graph, sweeps, settings).run(parameters);
                         });
}

}  // namespace nybble::opt
