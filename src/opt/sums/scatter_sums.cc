#include "opt/sums/scatter_sums.h"

#include "base/arithmetic.h"
#include "expand/math/expr.h"
#include "ir/match.h"
#include "ir/scatter.h"
#include "opt/sums/row_updates.h"

namespace nybble::opt {
namespace {

using ir::Builder;
using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;
using enum ElementType;

// So many updates may meet in a plain scatter.
constexpr int64_t kPlainRepeats = 64;
constexpr int64_t kPlainNarrowRepeats = 4;
// So many roundings in f32 stay well below one of f16.
constexpr int64_t kPlainWidenedRepeats = 4096;

// The number of the window that each spill takes.
Value spilled_windows(Builder& builder, int64_t windows) {
  const expand::math::Expr spills{&builder,
                                  builder.iota({I64, {ceil_div(windows, ir::kSpillPeriod)}}, 0)};
  return ir::spilled_window(spills, windows).value;
}

// An index of a scatter, for just the chosen windows. Gives [chosen, the sizes of `others`].
Value index_of_windows(Builder& builder, Value index, const Dims& meeting, const Dims& others,
                       Value chosen) {
  // It is gathered before it is spread, so that kernels still see where it stays the same.
  Dims limit = index.dims();
  for (const int64_t axis : others) {
    if (ir::is_uniform_along(index, axis)) limit[axis] = 1;
  }
  const Value compact = builder.slice(index, Dims(limit.size()), limit, Dims(limit.size(), 1));
  const Value by_window =
      builder.reshape(builder.transpose(compact, concat(meeting, others)),
                      concat(Dims{product(pick(limit, meeting))}, pick(limit, others)));
  const Dims dims = concat(chosen.dims(), pick(limit, others));
  return builder.broadcast(
      builder.take_along_axis(by_window, builder.broadcast(chosen, dims, {0}), 0),
      concat(chosen.dims(), pick(index.dims(), others)), sequence(std::ssize(dims)));
}

// What one scatter spills, a shorter one adds back, and so on.
Value scatter_in_stages(Builder& builder, Node scatter) {
  if (ir::most_repeats(scatter) <= kPlainRepeats) return builder.add(std::move(scatter))[0];
  ir::ScatterAttrs attrs = scatter.attrs<ir::ScatterAttrs>();
  const ir::ScatterOperands operands(scatter);
  const Value updates = operands.updates[0];
  const Dims meeting = ir::meeting_axes(attrs);
  const Dims others = other_axes(updates.rank(), meeting);
  const Value chosen = spilled_windows(builder, ir::window_count(attrs, updates.dims()));

  Node rest{Op::Scatter, {}, scatter.shapes, {}, scatter.regions};
  for (const Value index : operands.indices)
    rest.operands.push_back(index_of_windows(builder, index, meeting, others, chosen));
  rest.attributes = ir::ScatterAttrs{concat(Dims{0}, pick(attrs.strides, others)), attrs.ranges,
                                     attrs.clamps, attrs.windows_overlap};

  attrs.spills = true;
  scatter.attributes = attrs;
  scatter.shapes.push_back(ir::spill_shape(attrs, updates.shape()));
  scatter.operands.insert(scatter.operands.begin() + 1,
                          {builder.splat(scatter.shapes[1], 0), updates});
  const Values results = builder.add(std::move(scatter));
  rest.operands.insert(rest.operands.begin(), results.begin(), results.end());
  return scatter_in_stages(builder, std::move(rest));
}

Value scatter_in_f32(Builder& builder, Node scatter) {
  const ElementType type = std::exchange(scatter.shapes[0].type, F32);
  for (const int i : {0, 1}) scatter.operands[i] = builder.convert(scatter.operands[i], F32);
  scatter.regions = {ir::binary_region(Op::Add, F32)};
  const bool is_long = ir::most_repeats(scatter) > kPlainWidenedRepeats;
  return builder.convert(is_long ? scatter_in_stages(builder, scatter) : builder.add(scatter)[0],
                         type);
}

}  // namespace

bool gathers_rounding_error(const Node& node) {
  const ElementType type = node.op == Op::Scatter ? node.shape().type : Bool;
  return is_float(type) && !node.regions.empty() && ir::monoid_of(*node.regions[0]) == Op::Add &&
         ir::most_repeats(node) > (is_narrow_float(type) ? kPlainNarrowRepeats : kPlainRepeats);
}

Value scatter_accurately(Builder& builder, const Node& scatter) {
  if (!is_narrow_float(scatter.shape().type)) return scatter_in_stages(builder, scatter);
  const bool is_sparse = scatter.shape().count() > merging_cost({&scatter, 1});
  return is_sparse ? add_merged(builder, scatter.operands[0], {&scatter, 1})
                   : scatter_in_f32(builder, scatter);
}

}  // namespace nybble::opt
