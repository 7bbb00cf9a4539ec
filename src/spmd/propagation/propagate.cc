#include "spmd/propagation/propagate.h"

#include <algorithm>

#include "spmd/propagation/solver.h"

namespace nybble::spmd {
namespace {

using ir::Node;
using ir::Op;
using ir::Value;
using Role = ir::ShardingAttrs::Role;

Solver::Stage stage_of(const Node& node) {
  if (node.op == Op::View && node.shape().count() > node.operands[0].count()) {
    return std::ranges::count(node.attrs<ir::ViewAttrs>().strides, 0) > 0 ? Solver::Broadcasts
                                                                          : Solver::Computes;
  }
  const bool keeps_elements =
      node.kind() == ir::OpKind::Elementwise || node.kind() == ir::OpKind::Alias ||
      node.op == Op::Barrier ||
      (node.op == Op::View && node.shape().count() == node.operands[0].count());
  return keeps_elements ? Solver::PassesThrough : Solver::Computes;
}

// Tells the solver how the arrays of a program are related.
class Survey {
 public:
  Survey(Solver& solver, SplitTable& splits) : solver_(solver), splits_(splits) {}

  Scope add_arrays(const ir::Graph& graph) {
    Scope scope{&graph, solver_.array_count()};
    for (const auto& node : graph.nodes) {
      for (const Shape& shape : node->shapes) solver_.add_array(shape.dims);
    }
    return scope;
  }

  // Relations act in the order in which they are added, which is that of the data.
  void visit(Scope& scope) {
    for (const auto& node : scope.graph->nodes) visit(scope, *node);
  }

  static int array_of(const Scope& scope, Value value) {
    return is_literal(value) ? Solver::kNoArray : scope.first_array + value.id();
  }

 private:
  void visit(Scope& scope, const Node& node) {
    if (const auto* mark = node.attributes.find<ir::ShardingAttrs>()) {
      return visit_mark(scope, node, *mark);
    }
    if (const auto* note = node.attributes.find<ir::ShardingNoteAttrs>()) {
      if (note->role == ir::ShardingNoteAttrs::Role::Group) join_group(scope, node, note->key);
      return;
    }
    if (const auto* call = node.attributes.find<ir::PerDeviceAttrs>()) {
      return visit_regions(scope, node, {&call->body, 1});
    }
    if (node.op == Op::While || node.op == Op::Case) {
      return visit_regions(scope, node, node.regions);
    }
    if (node.shapes.empty() || is_literal(node.result())) return;
    if (node.op == Op::Gather) follow_indices(scope, node);
    relate(scope, node, stage_of(node));
  }

  // Rows that are looked up are cut as their indices are, however large the table is.
  void follow_indices(const Scope& scope, const Node& gather) {
    for (const Value index : std::span(gather.operands).subspan(1)) {
      if (is_literal(index)) continue;
      if (index.op() == Op::View) relate(scope, *index.node, Solver::Computes);
      Factors rule = alike_factors(index.dims(), 2);
      solver_.relate({array_of(scope, index), array_of(scope, gather.result())}, std::move(rule),
                     Solver::Computes);
    }
  }

  void relate(const Scope& scope, const Node& node, Solver::Stage stage) {
    std::optional<Factors> rule = factors_of(node);
    if (!rule) return;
    std::vector<int> arrays;
    for (const Value operand : node.operands) arrays.push_back(array_of(scope, operand));
    for (const Value result : node.results()) arrays.push_back(array_of(scope, result));
    solver_.relate(std::move(arrays), *std::move(rule), stage);
  }

  void visit_mark(const Scope& scope, const Node& node, const ir::ShardingAttrs& mark) {
    const int operand = array_of(scope, node.operands[0]);
    const int result = array_of(scope, node.result());
    const Cuts cuts = splits_.intern(mark.sharding);
    if (mark.role == Role::Split) {
      const int tiles = solver_.add_array(node.operands[0].dims());
      solver_.fix(tiles, cuts);
      return solver_.relate_alike({operand, tiles});
    }
    if (mark.role == Role::Hint) {
      solver_.fix(result, cuts, mark.open_axes);
      return solver_.relate_alike({operand, result});
    }
    // Only along the other axes is a tile like the whole.
    Factors rule = alike_factors(node.shape().dims, 2);
    Dims open_axes;
    for (int axis = 0; axis < std::ssize(cuts); ++axis) {
      cuts[axis] == kUncut ? open_axes.push_back(axis) : rule.arrays[0][axis].clear();
    }
    solver_.fix(result, cuts, open_axes);
    solver_.relate({operand, result}, std::move(rule), Solver::PassesThrough);
  }

  void join_group(const Scope& scope, const Node& node, const std::string& key) {
    const Value x = node.operands[0];
    const auto [first, is_new] = groups_.try_emplace({key, x.dims()}, array_of(scope, x));
    if (first->second == Solver::kNoArray) first->second = array_of(scope, x);
    if (!is_new) solver_.relate_alike({first->second, array_of(scope, x)});
  }

  void visit_regions(Scope& scope, const Node& node, std::span<const ir::Region> regions) {
    const auto operands = std::span(node.operands).subspan(node.op == Op::Case ? 1 : 0);
    for (const ir::Region& graph : regions) {
      Scope& inner = scope.regions[node.id].emplace_back(add_arrays(*graph));
      for (size_t i = 0; i < operands.size(); ++i) {
        solver_.relate_alike({array_of(scope, operands[i]), array_of(inner, graph->parameters[i])});
      }
      visit(inner);
      if (node.op == Op::While && &graph == regions.data()) continue;
      for (const Value result : node.results()) {
        const int carried = node.op == Op::While ? array_of(inner, graph->parameters[result.index])
                                                 : Solver::kNoArray;
        solver_.relate_alike(
            {array_of(inner, graph->results[result.index]), carried, array_of(scope, result)});
      }
    }
  }

  Solver& solver_;
  SplitTable& splits_;
  std::map<std::pair<std::string, Dims>, int> groups_;
};

}  // namespace

bool is_literal(Value value) {
  constexpr int kLongestChain = 8;
  for (int depth = 0; depth < kLongestChain; ++depth) {
    if (value.op() == Op::Constant || value.op() == Op::Iota) return true;
    if (value.op() != Op::View && value.op() != Op::Reshape && value.op() != Op::Convert) break;
    const Value source = value.node->operands[0];
    if (source.count() == 1 && value.count() > 1) return true;
    value = source;
  }
  return false;
}

Propagated::Propagated(const ir::Program& program) {
  const ir::Graph& graph = *program.main;
  for (const ir::Split& axis : program.mesh_axes) splits_.intern(axis);
  Solver solver(splits_);
  Survey survey(solver, splits_);
  main_ = survey.add_arrays(graph);
  survey.visit(main_);
  for (size_t i = 0; i < graph.parameters.size(); ++i) {
    solver.fix(Survey::array_of(main_, graph.parameters[i]),
               splits_.intern(program.parameters[i].sharding.value()));
  }
  first_result_ = solver.array_count();
  for (size_t i = 0; i < graph.results.size(); ++i) {
    const int port = solver.add_array(graph.results[i].dims());
    if (const auto& given = program.results[i].sharding) solver.fix(port, splits_.intern(*given));
    solver.relate_alike({Survey::array_of(main_, graph.results[i]), port});
  }
  named_splits_ = splits_.size();
  cuts_ = std::move(solver).solve();
}

// The longest run of named splits that the cut starts with.
SplitId Propagated::nameable(SplitId cut, int64_t size) {
  for (const int64_t count : divisors(splits_.count(cut))) {
    const SplitId head = splits_.first(cut, count);
    if (head >= named_splits_ || size % count != 0) continue;
    return splits_.then(head, nameable(splits_.rest(cut, count), size / count)).value_or(head);
  }
  return kUncut;
}

ir::Sharding Propagated::nameable(Cuts cuts, const Dims& dims) {
  for (size_t axis = 0; axis < cuts.size(); ++axis) cuts[axis] = nameable(cuts[axis], dims[axis]);
  return splits_.sharding(cuts);
}

ir::Sharding Propagated::result_sharding(size_t index) {
  return nameable(cuts_[first_result_ + index], main_.graph->results[index].dims());
}

}  // namespace nybble::spmd
