#include "opt/attention/scores.h"

#include <algorithm>
#include <map>

#include "ir/canonical.h"
#include "ir/dot.h"
#include "ir/match.h"

namespace nybble::opt::attention {
namespace {

using ir::Node;
using ir::Op;
using ir::Value;
using ir::ViewAttrs;

constexpr int64_t kLeastQueries = 32;
constexpr int64_t kLeastKeys = 32;
// Fewer, in one matrix, are not worth a task of their own. Fewer in all stay in cache anyway.
constexpr int64_t kLeastScoresEach = 4096;
constexpr int64_t kLeastScores = 1 << 16;
// With more features, computing a score again costs more than storing it.
constexpr int64_t kMostFeatures = 256;
constexpr size_t kMostVisits = 1024;

// One operand of a dot.
struct Side {
  Side(const Node& dot, int side) : array(dot.operands[side]) {
    const auto& attrs = dot.attrs<ir::DotAttrs>();
    batch = side == 0 ? attrs.lhs_batch : attrs.rhs_batch;
    summed = side == 0 ? attrs.lhs_contracting : attrs.rhs_contracting;
    free = other_axes(array.rank(), concat(batch, summed));
    in_result = sequence(std::ssize(free));
    for (int64_t& axis : in_result)
      axis += side == 0 ? std::ssize(batch) : dot.shape().rank() - std::ssize(free);
  }

  Walk walk(const Dims& axes) const {
    return {pick(array.dims(), axes), pick(row_major_strides(array.dims()), axes)};
  }

  Value array;
  Dims batch;
  Dims summed;
  Dims free;
  Dims in_result;  // Of the free axes.
};

// Strides for an array of `rank` axes that have each of `from` step along one of `to` of another.
Dims linking(int rank, const Dims& from, Value other, const Dims& to) {
  Dims strides(rank);
  const Dims dense = row_major_strides(other.dims());
  for (size_t i = 0; i < from.size(); ++i) strides[from[i]] = dense[to[i]];
  return strides;
}

class Analysis {
 public:
  Analysis(const ir::Graph& graph, const Node& dot, const std::vector<bool>& taken, Dims dims)
      : graph_(graph), dot_(dot), taken_(taken), space_{std::move(dims)} {}

  std::vector<Sweep> run() {
    if (!follow_scores() || !choose_queries()) return {};
    std::vector<Sweep> sweeps;
    for (const Node* node : ends_) {
      const bool joins = !sweeps.empty() && add_outlet(sweeps.back(), *node);
      if (joins) continue;
      known_.clear();
      if (!add_outlet(sweeps.emplace_back(Sweep{space_}), *node)) return {};
    }
    for (Sweep& sweep : sweeps) sweep.gives_reductions = rows_escape_ || sweeps.size() > 1;
    return sweeps;
  }

  // If not empty, the space should have had these dimensions.
  const Dims& finer_dims() const { return finer_dims_; }

 private:
  // The access to whatever `strides` view as an array of `dims`.
  std::optional<ViewAttrs> through(const ViewAttrs& access, const Dims& dims,
                                   const ViewAttrs& view) {
    std::optional<ViewAttrs> composed = ir::compose_views(access, space_.dims, view, dims);
    if (composed || !finer_dims_.empty() || space_.dims.size() == kMaxRank / 2) return composed;
    for (const int64_t unit : row_major_strides(merge_axes(dims, view.strides).sizes)) {
      for (size_t axis = 0; axis < space_.dims.size(); ++axis) {
        const int64_t stride = access.strides[axis];
        if (stride <= 0 || unit <= stride || unit >= stride * space_.dims[axis] ||
            unit % stride != 0 || space_.dims[axis] % (unit / stride) != 0) {
          continue;
        }
        finer_dims_ = space_.dims;
        finer_dims_[axis] /= unit / stride;
        finer_dims_.insert(finer_dims_.begin() + axis + 1, unit / stride);
        return std::nullopt;
      }
    }
    return std::nullopt;
  }

  // Where the scores are in a view of them, if that only permutes them.
  std::optional<ViewAttrs> permuted(const ViewAttrs& layout, const Node& node) {
    const auto& view = node.attrs<ViewAttrs>();
    const Dims& dims = node.shape().dims;
    Dims order = sequence(node.shape().rank());
    std::ranges::sort(order, {}, [&](int64_t axis) { return -view.strides[axis]; });
    if (node.shape().count() != dot_.shape().count() ||
        !ir::is_dense(pick(dims, order), pick(view.strides, order))) {
      return std::nullopt;
    }
    return through(layout, pick(dims, order), {0, pick(row_major_strides(dims), order)});
  }

  const ViewAttrs* layout_of(Value value) const {
    const auto found = layouts_.find(value.node);
    return found != layouts_.end() ? &found->second : nullptr;
  }

  // Finds the arrays that hold a value for each score, and the nodes in which those end.
  bool follow_scores() {
    layouts_[&dot_] = {0, row_major_strides(space_.dims)};
    from_rows_.assign(graph_.nodes.size(), false);
    const auto is_from_rows = [&](Value x) { return static_cast<bool>(from_rows_[x.node->id]); };
    for (const auto& node : std::span(graph_.nodes).subspan(dot_.id + 1)) {
      const auto score =
          std::ranges::find_if(node->operands, [&](Value x) { return layout_of(x); });
      const bool passes_on = node->kind() == ir::OpKind::Elementwise || node->op == Op::Reshape;
      if (score == node->operands.end()) {
        const bool has_rows = std::ranges::any_of(node->operands, is_from_rows);
        from_rows_[node->id] = has_rows && (passes_on || node->op == Op::View);
        rows_escape_ |= has_rows && !from_rows_[node->id];
      } else if (passes_on) {
        layouts_[node.get()] = *layout_of(*score);
      } else if (node->op == Op::View) {
        const std::optional<ViewAttrs> layout = permuted(*layout_of(*score), *node);
        if (!layout) return false;
        layouts_[node.get()] = *layout;
      } else if (!taken_[node->id] && is_float(node->shape().type) &&
                 (node->op == Op::Dot || (node->op == Op::Reduce && takes_reduction(*node)))) {
        from_rows_[node->id] = node->op == Op::Reduce;
        ends_.push_back(node.get());
      } else {
        return false;
      }
    }
    rows_escape_ |= std::ranges::any_of(graph_.results, is_from_rows);
    const auto has = [&](Op op) { return std::ranges::count(ends_, op, &Node::op) > 0; };
    return has(Op::Dot) && has(Op::Reduce) &&
           std::ranges::none_of(graph_.results, [&](Value x) { return layout_of(x); });
  }

  std::optional<ViewAttrs> result_of_reduction(const Node& node) {
    const Value x = node.operands[0];
    const Dims kept = other_axes(x.rank(), node.attrs<ir::ReduceAttrs>().axes);
    return through(*layout_of(x), x.dims(),
                   {0, linking(x.rank(), kept, node.result(), sequence(std::ssize(kept)))});
  }

  // The first one decides which axis has the keys.
  bool takes_reduction(const Node& node) {
    const std::optional<Op> monoid = ir::monoid_of(*node.regions[0]);
    if ((monoid != Op::Add && monoid != Op::Maximum) || node.attrs<ir::ReduceAttrs>().ordered)
      return false;
    const double identity = monoid == Op::Add ? 0 : -std::numeric_limits<double>::infinity();
    const std::optional<ViewAttrs> result = result_of_reduction(node);
    if (ir::splat_number(node.operands[1]) != identity || !result ||
        std::ranges::count(result->strides, 0) != 1) {
      return false;
    }
    const int64_t axis = std::ranges::find(result->strides, 0) - result->strides.begin();
    if (std::ranges::count(ends_, Op::Reduce, &Node::op) == 0) space_.keys = axis;
    return space_.keys == axis;
  }

  std::optional<Input> operand_of(const Node& dot, int index, const ViewAttrs& access) {
    const Side side(dot, index);
    const Dims strides =
        linking(dot.shape().rank(), concat(sequence(std::ssize(side.batch)), side.in_result),
                side.array, concat(side.batch, side.free));
    const std::optional<ViewAttrs> own = through(access, dot.shape().dims, {0, strides});
    if (!own) return std::nullopt;
    return Input{side.array, *own, side.walk(side.summed)};
  }

  // The longest axis along which only the other operand than the keys' varies.
  bool choose_queries() {
    const std::optional<Input> lhs = operand_of(dot_, 0, layouts_[&dot_]);
    const std::optional<Input> rhs = operand_of(dot_, 1, layouts_[&dot_]);
    if (!lhs || !rhs) return false;
    const Dims& of_keys = (lhs->access.strides[space_.keys] != 0 ? lhs : rhs)->access.strides;
    int64_t queries = 0;
    for (size_t axis = 0; axis < of_keys.size(); ++axis) {
      if (of_keys[axis] != 0 || space_.dims[axis] <= queries) continue;
      queries = space_.dims[axis];
      space_.queries = axis;
    }
    const int64_t keys = space_.dims[space_.keys];
    return queries >= kLeastQueries && keys >= kLeastKeys && queries * keys >= kLeastScoresEach &&
           std::max(queries, keys) < (1 << 30) && dot_.shape().count() / keys < (1 << 30);
  }

  bool varies(const ViewAttrs& access, int64_t axis) const { return access.strides[axis] != 0; }

  bool is_outlet(const Sweep& sweep, const Node& node) const {
    return std::ranges::count(sweep.outlets, &node, &Outlet::node) > 0;
  }

  static int add_input(Sweep& sweep, Input input) {
    const auto same = std::ranges::find_if(sweep.inputs, [&](const Input& other) {
      return other.array == input.array && other.access.offset == input.access.offset &&
             other.access.strides == input.access.strides &&
             other.inner.sizes == input.inner.sizes && other.inner.strides == input.inner.strides;
    });
    const auto index = static_cast<int>(same - sweep.inputs.begin());
    if (same == sweep.inputs.end()) sweep.inputs.push_back(std::move(input));
    return index;
  }

  std::optional<Term> as_product(Sweep& sweep, Value value, const ViewAttrs& access) {
    std::optional<Input> queries = operand_of(*value.node, 0, access);
    std::optional<Input> keys = operand_of(*value.node, 1, access);
    if (!queries || !keys || product(queries->inner.sizes) > kMostFeatures) return std::nullopt;
    if (varies(queries->access, space_.keys)) std::swap(queries, keys);
    if (varies(queries->access, space_.keys) || varies(keys->access, space_.queries))
      return std::nullopt;
    return Term{Term::Product, value, {}, {add_input(sweep, *queries), add_input(sweep, *keys)},
                true,          true};
  }

  bool is_shifted_by_maximum(const Sweep& sweep, const Term& difference) {
    if (difference.kind != Term::Elementwise || difference.value.op() != Op::Subtract) return false;
    const Term& scores = sweep.terms[difference.operands[0]];
    const Term& shift = sweep.terms[difference.operands[1]];
    const Node& node = shift.node();
    if (std::ranges::count(ends_, &node) == 0 || node.op != Op::Reduce ||
        ir::monoid_of(*node.regions[0]) != Op::Maximum) {
      return false;
    }
    const auto [source, access] = behind_views(node.operands[0], *layout_of(node.operands[0]));
    const auto known = known_.find(key_of(source, access));
    return known != known_.end() && &sweep.terms[known->second] == &scores &&
           (shift.kind == Term::Reduction ||
            sweep.inputs[shift.inputs[0]].access.strides ==
                result_of_reduction(node).value_or(ViewAttrs()).strides);
  }

  Term describe(Sweep& sweep, Value value, const ViewAttrs& access) {
    const Node& node = *value.node;
    const bool has_keys = varies(access, space_.keys);
    const bool is_wide = has_keys && varies(access, space_.queries);
    if (node.kind() == ir::OpKind::Elementwise && (is_wide || (from_rows_[node.id] && !has_keys)) &&
        known_.size() < kMostVisits) {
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
    return {Term::Read, value, {}, {add_input(sweep, {value, access})}, has_keys};
  }

  std::pair<Value, ViewAttrs> behind_views(Value value, ViewAttrs access) {
    for (value = ir::strip_reshapes(value); value.op() == Op::View;) {
      const auto source = through(access, value.dims(), value.node->attrs<ViewAttrs>());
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
    const ViewAttrs result = result_of_reduction(node).value_or(ViewAttrs());
    const int operand = trace(sweep, node.operands[0], *layout_of(node.operands[0]));
    const int pass = sweep.terms[operand].pass + 1;
    const int term = known_[key_of(node.result(), result)] = static_cast<int>(sweep.terms.size());
    sweep.terms.push_back({Term::Reduction, node.result(), {operand}, {}, false, true, pass});
    return {.kind = Outlet::Reduction, .node = &node, .term = term, .strides = result.strides};
  }

  std::optional<Outlet> product_outlet(Sweep& sweep, const Node& dot) {
    const int index = layout_of(dot.operands[0]) != nullptr ? 0 : 1;
    const Side own(dot, index);
    const Side other(dot, 1 - index);
    const ViewAttrs& layout = *layout_of(own.array);
    const auto linked = [&](const Dims& from, Value array, const Dims& to) {
      return through(layout, own.array.dims(), {0, linking(own.array.rank(), from, array, to)});
    };
    const auto access =
        linked(concat(own.batch, own.summed), other.array, concat(other.batch, other.summed));
    const auto result = linked(concat(own.batch, own.free), dot.result(),
                               concat(sequence(std::ssize(own.batch)), own.in_result));
    const Walk inner = other.walk(other.free);
    if (!access || !result || product(inner.sizes) > kMostFeatures ||
        varies(*result, space_.keys) == varies(*result, space_.queries) ||
        varies(*access, space_.keys) == varies(*access, space_.queries)) {
      return std::nullopt;
    }
    Outlet outlet{
        varies(*result, space_.queries) ? Outlet::OverKeys : Outlet::OverQueries,
        &dot,
        trace(sweep, own.array, layout),
        add_input(sweep, {other.array, *access, inner}),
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
      return late(input.array) || layout_of(input.array) != nullptr || is_packed(type);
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
  const Node& dot_;
  const std::vector<bool>& taken_;
  ScoreSpace space_;
  Dims finer_dims_;
  std::map<const Node*, ViewAttrs> layouts_;
  std::vector<const Node*> ends_;
  std::vector<bool> from_rows_;  // By node: whether it is made of reductions, element by element.
  bool rows_escape_ = false;
  std::map<std::vector<int64_t>, int> known_;  // The terms of the last sweep.
};

}  // namespace

bool may_give_scores(const Node& node) {
  if (node.op != Op::Dot || node.shape().count() < kLeastScores || !is_float(node.shape().type) ||
      node.shape().rank() > kMaxRank / 2) {
    return false;
  }
  const Side lhs(node, 0);
  return product(lhs.walk(lhs.summed).sizes) <= kMostFeatures;
}

std::vector<Sweep> find_sweeps(const ir::Graph& graph, const Node& dot,
                               const std::vector<bool>& taken) {
  Dims dims = dot.shape().dims;
  std::erase(dims, 1);
  while (true) {
    Analysis analysis(graph, dot, taken, dims);
    std::vector<Sweep> sweeps = analysis.run();
    if (analysis.finer_dims().empty()) return sweeps;
    dims = analysis.finer_dims();
  }
}

}  // namespace nybble::opt::attention
