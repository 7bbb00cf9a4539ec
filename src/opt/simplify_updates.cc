#include "opt/simplify_updates.h"

#include <algorithm>
#include <ranges>

#include "ir/match.h"
#include "ir/scatter.h"
#include "opt/sums/row_updates.h"

namespace nybble::opt {
namespace {

using ir::Builder;
using ir::Node;
using ir::Op;
using ir::Value;

constexpr int64_t kMaxTinyCount = 16;
// An update is sparse if it touches at most one element in this many.
constexpr int64_t kSparseRatio = 16;
constexpr size_t kMaxChainLength = 16;

bool is_zero(Value value) { return ir::splat_number(value) == 0; }

// Whether the scatter is one window, whose updates never meet.
bool is_single_window(const Node& scatter) {
  const auto is_uniform = [](Value index) {
    return index.count() == 1 || (index.op() == Op::View && index.node->operands[0].count() == 1);
  };
  const ir::ScatterOperands operands(scatter);
  return ir::window_count(scatter.attrs<ir::ScatterAttrs>(), operands.dims()) == 1 &&
         std::ranges::all_of(operands.indices, is_uniform);
}

Node pad_as_scatter(Builder& builder, const Node& node) {
  const Value update = node.operands[0];
  const auto& pad = node.attrs<ir::PadAttrs>();
  ir::ScatterAttrs place{row_major_strides(node.shape().dims), {}, true};
  int64_t offset = 0;
  for (int axis = 0; axis < update.rank(); ++axis) {
    offset += pad.low[axis] * place.strides[axis];
    place.strides[axis] *= pad.interior[axis] + 1;
  }
  // As a stride, the offset shows at which multiples the window starts.
  place.ranges = {{offset > 0 ? 1 : 0, std::max<int64_t>(offset, 1)}};
  const Value index = builder.splat({ElementType::I64, update.dims()}, 1);
  return {Op::Scatter, {builder.splat(node.shape(), 0), update, index}, node.shapes, place};
}

// The scatters whose updates add up to an array that is otherwise zero, if it is that sparse.
std::vector<Node> sparse_terms(Builder& builder, Value sparse) {
  std::vector<Node> terms;
  for (Value rest = sparse; !is_zero(rest); rest = terms.back().operands[0]) {
    const Node& node = *ir::strip_reshapes(rest).node;
    const bool is_pad = node.op == Op::Pad && is_zero(node.operands[1]);
    if ((!is_pad && node.op != Op::Scatter) || node.shapes.size() != 1 ||
        terms.size() == kMaxChainLength ||
        node.operands[is_pad ? 0 : 1].count() * kSparseRatio > sparse.count()) {
      return {};
    }
    const bool adds =
        is_pad || (node.regions.empty() ? is_zero(node.operands[0]) && is_single_window(node)
                                        : ir::monoid_of(*node.regions[0]) == Op::Add);
    if (!adds) return {};
    terms.push_back(is_pad ? pad_as_scatter(builder, node) : node);
  }
  return terms;
}

Value add_sparse(Builder& builder, Value dense, Value sparse) {
  std::vector<Node> terms = sparse_terms(builder, sparse);
  if (terms.empty()) return {};
  // Floats that meet must be added to each other first, or each would round at the size of `dense`.
  if (is_float(dense.type()) && (terms.size() > 1 || ir::most_repeats(terms[0]) > 1))
    return merging_cost(terms) < dense.count() ? add_merged(builder, dense, terms) : Value();
  Value sum = dense;
  for (Node& term : terms) {
    term.operands[0] = builder.reshape(sum, term.shape().dims);
    term.regions = {ir::binary_region(Op::Add, dense.type())};
    sum = builder.add(std::move(term))[0];
  }
  return builder.reshape(sum, dense.dims());
}

// An array, then the one that it is an update of, and so on.
ir::Values history_of(Value array) {
  ir::Values history = {ir::strip_reshapes(array)};
  while (history.size() <= kMaxChainLength && history.back().op() == Op::Scatter &&
         history.back().node->shapes.size() == 1) {
    history.push_back(ir::strip_reshapes(history.back().node->operands[0]));
  }
  return history;
}

// Makes the updates of a history to `old`, and takes them back where `condition` is not `wanted`.
// Whatever reads the updated array can then do so in between, with no copy.
Value update_if(Builder& builder, Value old, std::span<const Value> history, Value condition,
                bool wanted) {
  Value updated = old;
  for (const Value step : std::views::reverse(history)) {
    Node scatter = *step.node;
    scatter.operands[0] = builder.reshape(updated, step.dims());
    updated = builder.add(std::move(scatter))[0];
  }
  Value result = updated;
  ir::Values stored;
  for (const Value step : history) {
    const auto& attrs = step.node->attrs<ir::ScatterAttrs>();
    const ir::ScatterOperands operands(*step.node);
    const auto with_indices = [&](ir::Values first) {
      first.insert(first.end(), operands.indices.begin(), operands.indices.end());
      return first;
    };
    const auto touched = [&](Value array) {
      return builder.add({Op::Gather,
                          with_indices({ir::strip_reshapes(array)}),
                          {{array.type(), operands.dims()}},
                          ir::GatherAttrs{attrs.strides, attrs.ranges}})[0];
    };
    const Value chosen = builder.select(touched(condition), touched(wanted ? updated : old),
                                        touched(wanted ? old : updated));
    if (std::ranges::count(stored, chosen) > 0) continue;
    stored.push_back(chosen);
    result = builder.add(
        {Op::Scatter,
         with_indices({result, chosen}),
         {result.shape()},
         ir::ScatterAttrs{attrs.strides, attrs.ranges, true, attrs.windows_overlap}})[0];
  }
  return result;
}

}  // namespace

Value select_in_place(Builder& builder, const Node& select) {
  if (select.shape().count() < kSparseRatio * kMaxTinyCount) return {};
  ir::Values on_true = history_of(select.operands[1]);
  ir::Values on_false = history_of(select.operands[2]);
  const auto common = std::ranges::find_first_of(on_true, on_false);
  if (common == on_true.end()) return {};
  Value result = *common;
  int64_t touched = 0;
  for (ir::Values* history : {&on_true, &on_false}) {
    history->erase(std::ranges::find(*history, result), history->end());
    for (const Value step : *history) touched += ir::ScatterOperands(*step.node).updates[0].count();
  }
  if (touched > select.shape().count() / kSparseRatio) return {};
  result = update_if(builder, result, on_true, select.operands[0], true);
  result = update_if(builder, result, on_false, select.operands[0], false);
  return builder.reshape(result, select.shape().dims);
}

Value add_in_place(Builder& builder, const Node& add) {
  if (add.shape().count() < kSparseRatio * kMaxTinyCount) return {};
  const Value sum = add_sparse(builder, add.operands[0], add.operands[1]);
  return sum ? sum : add_sparse(builder, add.operands[1], add.operands[0]);
}

Value update_by_selection(Builder& builder, const Node& node) {
  const auto& scatter = node.attrs<ir::ScatterAttrs>();
  const ir::ScatterOperands operands(node);
  const Value target = operands.targets[0];
  const Value update = operands.updates[0];
  const Dims& dims = target.dims();
  if (node.shapes.size() != 1 || bit_width(target.type()) < 32 ||
      (4 * update.count() < 3 * target.count() && target.count() > kMaxTinyCount)) {
    return {};
  }
  const Dims strides = row_major_strides(dims);
  const auto axis_of = [&](int64_t stride) {
    return std::ranges::find(strides, stride) - strides.begin();
  };
  Dims low(dims.size());
  for (size_t i = 0; i < scatter.ranges.size(); ++i) {
    const auto [limit, stride] = scatter.ranges[i];
    const std::optional<double> index = ir::splat_number(operands.indices[i]);
    if (!index || *index < 0 || *index > static_cast<double>(limit) ||
        axis_of(stride) == dims.size())
      return {};
    low[axis_of(stride)] += static_cast<int64_t>(*index);
  }
  Dims window(dims.size(), 1);
  int64_t previous = -1;
  for (int axis = 0; axis < update.rank(); ++axis) {
    if (update.dims()[axis] == 1) continue;
    const int64_t spanned = axis_of(scatter.strides[axis]);
    if (spanned == dims.size() || spanned <= std::exchange(previous, spanned)) return {};
    window[spanned] = update.dims()[axis];
  }
  Dims high = dims;
  for (size_t axis = 0; axis < dims.size(); ++axis) high[axis] -= low[axis] + window[axis];
  if (std::ranges::any_of(high, [](int64_t edge) { return edge < 0; })) return {};

  const auto spread = [&](Value x) {
    return builder.pad(x, builder.scalar(x.type(), 0), low, high, Dims(dims.size()));
  };
  Value updated = spread(builder.reshape(update, window));
  if (!node.regions.empty()) updated = builder.map(*node.regions[0], {target, updated})[0];
  return builder.select(spread(builder.splat({ElementType::Bool, window}, 1)), updated, target);
}

}  // namespace nybble::opt
