#include "opt/attention/find_sweeps.h"

#include <algorithm>
#include <map>

#include "ir/match.h"
#include "opt/attention/masks.h"
#include "opt/attention/score_flow.h"
#include "opt/attention/stored_matrices.h"

namespace nybble::opt::attention {
namespace {

using ir::Node;
using ir::Op;
using ir::Value;
using ir::ViewAttrs;

// With more features, computing a score again costs more than storing it.
constexpr int64_t kMostFeatures = 256;
constexpr size_t kMostVisits = 1024;

class Tracer {
 public:
  Tracer(const ir::Graph& graph, ScoreFlow& flow, const std::vector<bool>& taken)
      : graph_(graph), flow_(flow), space_(flow.space()), taken_(taken) {}

  std::vector<Sweep> run() {
    std::vector<Sweep> sweeps;
    for (const Node* node : flow_.ends()) {
      if (taken_[node->id]) return {};
      if (!sweeps.empty() && add_outlet(sweeps.back(), *node)) continue;
      known_.clear();
      if (!add_outlet(sweeps.emplace_back(Sweep{space_}), *node)) return {};
    }
    for (Sweep& sweep : sweeps) sweep.gives_reductions = flow_.rows_escape() || sweeps.size() > 1;
    if (!space_.is_step) return sweeps;
    if (sweeps.size() > 1 || find_masks(sweeps[0]).masks.empty()) return {};
    if (has_one_query()) add_query_axis(sweeps[0]);
    return sweeps;
  }

 private:
  static void add_query_axis(Sweep& sweep) {
    for (Input& input : sweep.inputs) input.access.strides.push_back(0);
    for (Outlet& outlet : sweep.outlets)
      outlet.strides.insert(outlet.strides.begin() + sweep.space.queries, 0);
    sweep.space.dims.push_back(1);
  }

  bool has_one_query() const { return space_.queries == std::ssize(space_.dims); }

  static bool is_outlet(const Sweep& sweep, const Node& node) {
    return std::ranges::count(sweep.outlets, &node, &Outlet::node) > 0;
  }

  std::optional<Term> as_product(Sweep& sweep, Value value, const ViewAttrs& access) {
    std::optional<Input> queries = flow_.operand_of(*value.node, 0, access);
    std::optional<Input> keys = flow_.operand_of(*value.node, 1, access);
    if (!queries || !keys || product(queries->inner.sizes) > kMostFeatures) return std::nullopt;
    if (space_.has_keys(queries->access)) std::swap(queries, keys);
    if (space_.has_keys(queries->access) || space_.has_queries(keys->access)) return std::nullopt;
    const std::optional<int> stored = add_matrix(sweep, flow_, *keys);
    if (!stored) return std::nullopt;
    return Term{Term::Product, value, {}, {sweep.add_input(*queries), *stored}, true, true};
  }

  bool is_shifted_by_maximum(const Sweep& sweep, const Term& difference) {
    if (difference.kind != Term::Elementwise || difference.value.op() != Op::Subtract) return false;
    const Term& scores = sweep.terms[difference.operands[0]];
    const Term& shift = sweep.terms[difference.operands[1]];
    const Node& node = shift.node();
    if (node.op != Op::Reduce || !flow_.is_from_rows(shift.value) ||
        ir::monoid_of(*node.regions[0]) != Op::Maximum) {
      return false;
    }
    const auto [source, access] =
        behind_views(node.operands[0], *flow_.layout_of(node.operands[0]));
    const auto known = known_.find(key_of(source, access));
    return known != known_.end() && &sweep.terms[known->second] == &scores &&
           (shift.kind == Term::Reduction ||
            sweep.inputs[shift.inputs[0]].access.strides ==
                flow_.result_of_reduction(node).value_or(ViewAttrs()).strides);
  }

  Term describe(Sweep& sweep, Value value, const ViewAttrs& access) {
    const Node& node = *value.node;
    const bool has_keys = space_.has_keys(access);
    const bool is_wide = has_keys && (space_.has_queries(access) || has_one_query());
    if (node.kind() == ir::OpKind::Elementwise &&
        (is_wide || (flow_.is_from_rows(value) && !has_keys)) && known_.size() < kMostVisits) {
      Term term{Term::Elementwise, value, {}, {}, has_keys};
      for (const Value operand : node.operands) {
        const int index = term.operands.emplace_back(trace(sweep, operand, access));
        term.is_score |= sweep.terms[index].is_score;
        term.pass = std::max(term.pass, sweep.terms[index].pass);
      }
      term.is_weight =
          node.op == Op::Exp && is_shifted_by_maximum(sweep, sweep.terms[term.operands[0]]);
      return term;
    }
    if (node.op == Op::Dot && is_wide) {
      if (std::optional<Term> term = as_product(sweep, value, access)) return *term;
    }
    return {Term::Read, value, {}, {sweep.add_input({value, access})}, has_keys};
  }

  std::pair<Value, ViewAttrs> behind_views(Value value, ViewAttrs access) {
    for (value = ir::strip_reshapes(value); value.op() == Op::View;) {
      const auto source = flow_.through(access, value.dims(), value.node->attrs<ViewAttrs>());
      if (!source) break;
      access = *source;
      value = ir::strip_reshapes(value.node->operands[0]);
    }
    return {value, std::move(access)};
  }

  int trace(Sweep& sweep, Value viewed, const ViewAttrs& through_views) {
    const auto [value, access] = behind_views(viewed, through_views);
    const auto [entry, is_new] = known_.try_emplace(key_of(value, access), 0);
    if (!is_new) return entry->second;
    Term term = describe(sweep, value, access);
    sweep.terms.push_back(std::move(term));
    return entry->second = static_cast<int>(sweep.terms.size()) - 1;
  }

  static std::vector<int64_t> key_of(Value value, const ViewAttrs& access) {
    std::vector<int64_t> key = {value.id(), access.offset};
    key.insert(key.end(), access.strides.begin(), access.strides.end());
    return key;
  }

  Outlet reduction_outlet(Sweep& sweep, const Node& node) {
    const ViewAttrs result = flow_.result_of_reduction(node).value_or(ViewAttrs());
    const int operand = trace(sweep, node.operands[0], *flow_.layout_of(node.operands[0]));
    if (!flow_.is_from_rows(node.result())) {
      const Outlet::Kind kind = space_.has_keys(result) ? Outlet::OverQueries : Outlet::OverKeys;
      return {.kind = kind, .node = &node, .term = operand, .strides = result.strides};
    }
    const int pass = sweep.terms[operand].pass + 1;
    const int term = known_[key_of(node.result(), result)] = static_cast<int>(sweep.terms.size());
    sweep.terms.push_back({Term::Reduction, node.result(), {operand}, {}, false, true, pass});
    return {.kind = Outlet::Reduction, .node = &node, .term = term, .strides = result.strides};
  }

  std::optional<Outlet> product_outlet(Sweep& sweep, const Node& dot) {
    const int index = flow_.layout_of(dot.operands[0]) != nullptr ? 0 : 1;
    const DotSide own(dot, index);
    const DotSide other(dot, 1 - index);
    const ViewAttrs& layout = *flow_.layout_of(own.array);
    const auto linked = [&](const Dims& from, Value array, const Dims& to) {
      return flow_.across(layout, own.array.dims(), from, array, to);
    };
    const auto access =
        linked(concat(own.batch, own.summed), other.array, concat(other.batch, other.summed));
    const auto result = linked(concat(own.batch, own.free), dot.result(),
                               concat(sequence(std::ssize(own.batch)), own.in_result));
    const Walk inner = other.walk(other.free);
    if (!access || !result || product(inner.sizes) > kMostFeatures) return std::nullopt;
    const bool sums_keys = space_.has_keys(*access);
    if (space_.has_keys(*result) == sums_keys || space_.has_queries(*access) == sums_keys ||
        (space_.has_queries(*result) != sums_keys && !has_one_query()) ||
        (space_.is_step && !sums_keys)) {
      return std::nullopt;
    }
    const int term = trace(sweep, own.array, layout);
    const std::optional<int> input = add_matrix(sweep, flow_, {other.array, *access, inner});
    if (!input) return std::nullopt;
    Outlet outlet{
        sums_keys ? Outlet::OverKeys : Outlet::OverQueries,
        &dot,
        term,
        *input,
        -1,
        concat(result->strides, pick(row_major_strides(dot.shape().dims), other.in_result)),
        inner.sizes};
    if (outlet.kind == Outlet::OverKeys) divide_afterwards(sweep, outlet);
    return outlet;
  }

  // A softmax then needs no pass of its own. Weights of at most 1 cannot overflow the product.
  static void divide_afterwards(const Sweep& sweep, Outlet& outlet) {
    const Term& quotient = sweep.terms[outlet.term];
    const ElementType type = quotient.value.type();
    if (quotient.kind != Term::Elementwise || quotient.value.op() != Op::Divide ||
        is_narrow_float(type) || type != outlet.node->shape().type) {
      return;
    }
    const int weights = quotient.operands[0];
    if (!sweep.terms[weights].is_weight || sweep.terms[quotient.operands[1]].has_keys) return;
    outlet.divisor = quotient.operands[1];
    outlet.term = weights;
  }

  // Whether every input can be computed before the sweep, and without storing scores.
  bool has_inputs_in_time(const Sweep& sweep) const {
    const int first = sweep.outlets[0].node->id;
    int last = first;
    for (const Input& input : sweep.inputs) last = std::max(last, input.array.node->id);
    std::vector<bool> is_late(last + 1);
    const auto late = [&](Value x) { return static_cast<bool>(is_late[x.node->id]); };
    for (int id = first; id <= last; ++id) {
      const Node& node = *graph_.nodes[id];
      is_late[id] = taken_[id] || node.has_effects || is_outlet(sweep, node) ||
                    std::ranges::any_of(node.operands, late);
    }
    return std::ranges::none_of(sweep.inputs, [&](const Input& input) {
      const ElementType type = input.array.type();
      return late(input.array) || flow_.layout_of(input.array) != nullptr || is_packed(type);
    });
  }

  // Leaves the sweep as it was if it cannot take the node.
  bool add_outlet(Sweep& sweep, const Node& node) {
    Sweep more = sweep;
    const std::optional<Outlet> outlet =
        node.op == Op::Reduce ? reduction_outlet(more, node) : product_outlet(more, node);
    if (!outlet) return false;
    more.outlets.push_back(*outlet);
    if (!has_inputs_in_time(more)) return false;
    sweep = std::move(more);
    return true;
  }

  const ir::Graph& graph_;
  ScoreFlow& flow_;
  const ScoreSpace& space_;
  const std::vector<bool>& taken_;
  std::map<std::vector<int64_t>, int> known_;  // The terms of the last sweep.
};

}  // namespace

bool may_give_scores(const Node& node) {
  if (node.op != Op::Dot || node.shape().count() < kLeastCachedKeys ||
      !is_float(node.shape().type) || node.shape().rank() >= kMostAxes ||
      (node.shape().count() < kLeastScores &&
       std::ranges::max(node.shape().dims) < kLeastCachedKeys)) {
    return false;
  }
  const DotSide lhs(node, 0);
  return product(lhs.walk(lhs.summed).sizes) <= kMostFeatures;
}

std::vector<Sweep> find_sweeps(const ir::Graph& graph, const Node& dot,
                               const std::vector<bool>& taken) {
  Dims dims = dot.shape().dims;
  std::erase(dims, 1);
  while (true) {
    ScoreFlow flow(graph, dot, dims);
    std::vector<Sweep> sweeps =
        flow.follow() ? Tracer(graph, flow, taken).run() : std::vector<Sweep>();
    if (flow.finer_dims().empty()) return sweeps;
    dims = flow.finer_dims();
  }
}

}  // namespace nybble::opt::attention
