#include "passes/simplify_updates.h"

#include <algorithm>

#include "ir/match.h"

namespace nybble::passes {
namespace {

using ir::Builder;
using ir::Node;
using ir::Op;
using ir::Value;

constexpr int64_t kMaxTinyCount = 16;
// An update is sparse if it touches at most one element in this many.
constexpr int64_t kSparseRatio = 16;
constexpr int kMaxChainLength = 16;

bool is_zero(Value value) { return ir::splat_number(value) == 0; }

// Whether the scatter is one window, whose updates never meet.
bool is_single_window(const Node& scatter) {
  const auto is_uniform = [](Value index) {
    return index.count() == 1 || (index.op() == Op::View && index.node->operands[0].count() == 1);
  };
  const Dims& dims = scatter.operands[1].dims();
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] > 1 && scatter.attrs<ir::ScatterAttrs>().strides[axis] == 0) return false;
  }
  return std::all_of(scatter.operands.begin() + 2, scatter.operands.end(), is_uniform);
}

// dense + sparse, if the second is a few updates to an array of zeros.
Value add_sparse(Builder& builder, Value dense, Value sparse, int depth) {
  const Node& node = *ir::strip_reshapes(sparse).node;
  const bool is_pad = node.op == Op::Pad && is_zero(node.operands[1]);
  if ((!is_pad && node.op != Op::Scatter) || node.shapes.size() != 1 || depth > kMaxChainLength)
    return {};
  const Value update = node.operands[is_pad ? 0 : 1];
  if (update.count() * kSparseRatio > sparse.count()) return {};

  Node scatter{Op::Scatter,
               {builder.reshape(dense, node.shape().dims), update},
               node.shapes,
               node.attributes};
  if (is_pad) {
    const auto& pad = node.attrs<ir::PadAttrs>();
    ir::ScatterAttrs place{row_major_strides(node.shape().dims), {{0, 1}}, true};
    for (int axis = 0; axis < update.rank(); ++axis) {
      place.ranges[0].limit += pad.low[axis] * place.strides[axis];
      place.strides[axis] *= pad.interior[axis] + 1;
    }
    scatter.operands.push_back(
        builder.splat_bits({ElementType::I64, update.dims()}, place.ranges[0].limit));
    scatter.attributes = place;
  } else {
    const bool adds = !node.regions.empty() && ir::monoid_of(*node.regions[0]) == Op::Add;
    const bool from_zeros = is_zero(node.operands[0]);
    if (!adds && !(from_zeros && node.regions.empty() && is_single_window(node))) return {};
    if (!from_zeros)
      scatter.operands[0] = add_sparse(builder, scatter.operands[0], node.operands[0], depth + 1);
    if (!scatter.operands[0]) return {};
    scatter.operands.insert(scatter.operands.end(), node.operands.begin() + 2, node.operands.end());
  }
  scatter.regions = {ir::binary_region(Op::Add, dense.type())};
  return builder.reshape(builder.add(std::move(scatter))[0], dense.dims());
}

}  // namespace

Value add_in_place(Builder& builder, const Node& add) {
  if (add.shape().count() < kSparseRatio * kMaxTinyCount) return {};
  const Value sum = add_sparse(builder, add.operands[0], add.operands[1], 0);
  return sum ? sum : add_sparse(builder, add.operands[1], add.operands[0], 0);
}

Value update_by_selection(Builder& builder, const Node& node) {
  const auto& scatter = node.attrs<ir::ScatterAttrs>();
  const Value target = node.operands[0];
  const Value update = node.operands[1];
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
    const std::optional<double> index = ir::splat_number(node.operands[2 + i]);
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

}  // namespace nybble::passes
