#include "opt/attention/score_flow.h"

#include <algorithm>
#include <limits>

#include "ir/canonical.h"
#include "ir/dot.h"
#include "ir/match.h"

namespace nybble::opt::attention {
namespace {

using ir::Node;
using ir::Op;
using ir::Value;
using Access = ScoreFlow::Access;

constexpr int64_t kLeastSide = 32;
// Fewer scores in one matrix are not worth a task of their own.
constexpr int64_t kLeastScoresEach = 4096;
// Positions are I32.
constexpr int64_t kMostPositions = 1 << 30;

}  // namespace

DotSide::DotSide(const Node& dot, int side) : array(dot.operands[side]) {
  const auto& attrs = dot.attrs<ir::DotAttrs>();
  batch = side == 0 ? attrs.lhs_batch : attrs.rhs_batch;
  summed = side == 0 ? attrs.lhs_contracting : attrs.rhs_contracting;
  free = other_axes(array.rank(), concat(batch, summed));
  in_result = sequence(std::ssize(free));
  for (int64_t& axis : in_result)
    axis += side == 0 ? std::ssize(batch) : dot.shape().rank() - std::ssize(free);
}

Walk DotSide::walk(const Dims& axes) const {
  return {pick(array.dims(), axes), pick(row_major_strides(array.dims()), axes)};
}

ScoreFlow::ScoreFlow(const ir::Graph& graph, const Node& dot, Dims dims)
    : graph_(graph), dot_(dot), space_{std::move(dims)}, from_rows_(graph.nodes.size()) {
  layouts_[&dot] = {0, row_major_strides(space_.dims)};
}

const Access* ScoreFlow::layout_of(Value array) const {
  const auto found = layouts_.find(array.node);
  return found != layouts_.end() ? &found->second : nullptr;
}

std::optional<Access> ScoreFlow::through(const Access& access, const Dims& dims,
                                         const ir::ViewAttrs& view) {
  std::optional<Access> composed = ir::compose_views(access, space_.dims, view, dims);
  if (composed || !finer_dims_.empty() || space_.dims.size() >= kMostAxes) return composed;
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

std::optional<Access> ScoreFlow::across(const Access& access, const Dims& dims,
                                        const Dims& from_axes, Value to, const Dims& to_axes) {
  Dims strides(dims.size());
  const Dims dense = row_major_strides(to.dims());
  for (size_t i = 0; i < from_axes.size(); ++i) strides[from_axes[i]] = dense[to_axes[i]];
  return through(access, dims, {0, strides});
}

std::optional<Access> ScoreFlow::result_of_reduction(const Node& node) {
  const Value x = node.operands[0];
  const Dims kept = other_axes(x.rank(), node.attrs<ir::ReduceAttrs>().axes);
  return across(*layout_of(x), x.dims(), kept, node.result(), sequence(std::ssize(kept)));
}

std::optional<Input> ScoreFlow::operand_of(const Node& dot, int index, const Access& access) {
  const DotSide side(dot, index);
  const std::optional<Access> own =
      across(access, dot.shape().dims, concat(sequence(std::ssize(side.batch)), side.in_result),
             side.array, concat(side.batch, side.free));
  if (!own) return std::nullopt;
  return Input{side.array, *own, side.walk(side.summed)};
}

// Where the scores are in a view of them, if that only permutes them.
std::optional<Access> ScoreFlow::permuted(const Access& layout, const Node& view) {
  const Dims& strides = view.attrs<ir::ViewAttrs>().strides;
  const Dims& dims = view.shape().dims;
  Dims order = sequence(view.shape().rank());
  std::ranges::sort(order, {}, [&](int64_t axis) { return -strides[axis]; });
  if (view.shape().count() != dot_.shape().count() ||
      !ir::is_dense(pick(dims, order), pick(strides, order))) {
    return std::nullopt;
  }
  return through(layout, pick(dims, order), {0, pick(row_major_strides(dims), order)});
}

// The first one decides which axis has the keys. A later sum may take other axes, as the gradient
// of a bias or a scale does.
bool ScoreFlow::takes_reduction(const Node& node) {
  const std::optional<Op> monoid = ir::monoid_of(*node.regions[0]);
  if ((monoid != Op::Add && monoid != Op::Maximum) || node.attrs<ir::ReduceAttrs>().ordered)
    return false;
  const double identity = monoid == Op::Add ? 0 : -std::numeric_limits<double>::infinity();
  const std::optional<Access> result = result_of_reduction(node);
  if (ir::splat_number(node.operands[1]) != identity || !result) return false;
  const Dims& strides = result->strides;
  const bool takes_one_axis = std::ranges::count(strides, 0) == 1;
  if (!std::exchange(has_keys_, true)) {
    space_.keys = std::ranges::find(strides, 0) - strides.begin();
    if (!takes_one_axis || !choose_queries()) return false;
  }
  from_rows_[node.id] = takes_one_axis && strides[space_.keys] == 0;
  return from_rows_[node.id] || (monoid == Op::Add && !space_.is_step &&
                                 !(space_.has_keys(*result) && space_.has_queries(*result)));
}

// The longest axis along which only the other operand than the keys' varies.
bool ScoreFlow::choose_queries() {
  const std::optional<Input> lhs = operand_of(dot_, 0, layouts_[&dot_]);
  const std::optional<Input> rhs = operand_of(dot_, 1, layouts_[&dot_]);
  if (!lhs || !rhs) return false;
  const Dims& of_keys = (lhs->access.strides[space_.keys] != 0 ? *lhs : *rhs).access.strides;
  int64_t queries = 1;
  space_.queries = std::ssize(space_.dims);
  for (size_t axis = 0; axis < of_keys.size(); ++axis) {
    if (of_keys[axis] != 0 || space_.dims[axis] <= queries) continue;
    queries = space_.dims[axis];
    space_.queries = axis;
  }
  const int64_t keys = space_.dims[space_.keys];
  space_.is_step = queries < kLeastSide;
  const bool is_large = space_.is_step ? keys >= kLeastCachedKeys
                                       : keys >= kLeastSide && queries * keys >= kLeastScoresEach &&
                                             dot_.shape().count() >= kLeastScores;
  return is_large && std::max(keys, dot_.shape().count() / keys) < kMostPositions;
}

bool ScoreFlow::follow_node(const Node& node) {
  const auto score = std::ranges::find_if(node.operands, [&](Value x) { return layout_of(x); });
  const bool passes_on = node.kind() == ir::OpKind::Elementwise || node.op == Op::Reshape;
  if (score == node.operands.end()) {
    const bool has_rows =
        std::ranges::any_of(node.operands, [&](Value x) { return is_from_rows(x); });
    from_rows_[node.id] = has_rows && (passes_on || node.op == Op::View);
    rows_escape_ |= has_rows && !from_rows_[node.id];
    return true;
  }
  if (passes_on || node.op == Op::View) {
    const std::optional<Access> layout =
        passes_on ? *layout_of(*score) : permuted(*layout_of(*score), node);
    if (layout) layouts_[&node] = *layout;
    return layout.has_value();
  }
  ends_.push_back(&node);
  return (node.op == Op::Dot || (node.op == Op::Reduce && takes_reduction(node))) &&
         is_float(node.shape().type);
}

bool ScoreFlow::follow() {
  for (const auto& node : std::span(graph_.nodes).subspan(dot_.id + 1)) {
    if (!follow_node(*node)) return false;
  }
  rows_escape_ |= std::ranges::any_of(graph_.results, [&](Value x) { return is_from_rows(x); });
  return has_keys_ && std::ranges::count(ends_, Op::Dot, &Node::op) > 0 &&
         std::ranges::none_of(graph_.results, [&](Value x) { return layout_of(x); });
}

}  // namespace nybble::opt::attention
