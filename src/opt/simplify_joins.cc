#include "opt/simplify_joins.h"

#include <algorithm>

#include "ir/match.h"

namespace nybble::opt {
namespace {

using ir::Builder;
using ir::Node;
using ir::Op;
using ir::Value;

constexpr size_t kMostReducedParts = 4;
// For each part. Fewer elements would not repay a kernel.
constexpr int64_t kLeastReducedCount = 1024;

// The one axis along which a pad puts zeros between elements, starting with `low` of them.
std::optional<int64_t> spread_axis(Value value, int64_t low) {
  if (value.op() != Op::Pad || ir::splat_bits(value.node->operands[1]) != 0) return std::nullopt;
  const auto& pad = value.node->attrs<ir::PadAttrs>();
  const int64_t axis = std::ranges::find(pad.interior, 1) - pad.interior.begin();
  if (axis == value.rank() || pad.low[axis] != low || pad.high[axis] > 1) return std::nullopt;
  Dims dims = value.node->operands[0].dims();
  dims[axis] = value.dims()[axis];
  return dims == value.dims() ? std::optional(axis) : std::nullopt;
}

}  // namespace

Value interleave_spread_parts(Builder& builder, const Node& sum) {
  const std::optional<int64_t> axis = spread_axis(sum.operands[0], 0);
  if (!axis || axis != spread_axis(sum.operands[1], 1) || is_packed(sum.shape().type)) return {};
  const Value zero = sum.operands[0].node->operands[1];
  Dims dims = sum.operands[0].node->operands[0].dims();
  Dims single = dims;
  single.insert(single.begin() + *axis + 1, 1);
  ir::Values parts;
  for (const Value spread : sum.operands) {
    Value part = spread.node->operands[0];
    const Dims none(dims.size());
    Dims high = none;
    high[*axis] = dims[*axis] - part.dims()[*axis];
    part = builder.pad(part, zero, none, high, none);
    // The sum has no -0.
    part = builder.binary(sum.op, part, builder.broadcast(zero, dims));
    parts.push_back(builder.reshape(part, single));
  }
  dims[*axis] *= 2;
  const Value both = builder.reshape(builder.concatenate(parts, *axis + 1), dims);
  return builder.slice_axis(both, *axis, 0, sum.shape().dims[*axis]);
}

Value reduce_each_part(Builder& builder, const Node& reduce) {
  const Node& whole = *reduce.operands[0].node;
  const auto& attrs = reduce.attrs<ir::ReduceAttrs>();
  const std::optional<Op> monoid = ir::monoid_of(*reduce.regions[0]);
  const auto is_long = [&](Value part) {
    return part.count() >= std::max(kLeastReducedCount, 8 * reduce.shape().count());
  };
  if (whole.op != Op::Concatenate || !monoid || attrs.ordered ||
      bit_width(reduce.shape().type) < 32 || whole.operands.size() > kMostReducedParts ||
      !std::ranges::binary_search(attrs.axes, whole.attrs<ir::AxisAttrs>().axis) ||
      !std::ranges::all_of(whole.operands, is_long)) {
    return {};
  }
  Value total = builder.broadcast(reduce.operands[1], reduce.shape().dims);
  for (const Value part : whole.operands)
    total = builder.binary(*monoid, total, builder.reduce(part, attrs.axes, *monoid));
  return total;
}

}  // namespace nybble::opt
