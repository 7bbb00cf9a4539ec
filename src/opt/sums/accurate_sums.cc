#include "opt/sums/accurate_sums.h"

#include <algorithm>

#include "ir/match.h"
#include "ir/rewrite.h"
#include "ir/scatter.h"
#include "opt/sums/combiners.h"
#include "opt/sums/scatter_sums.h"

namespace nybble::opt {
namespace {

using ir::Builder;
using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;

// Where the order is fixed and there is little error to gather, steps round as the spec says.
constexpr int64_t kMostStepsAsWritten = 16;

bool is_fold(const Node& node) { return node.op == Op::Reduce || node.op == Op::Cumulate; }

int64_t steps_of(const Node& fold) {
  return fold.op == Op::Cumulate ? fold.shape().dims[fold.attrs<ir::CumulateAttrs>().axis]
                                 : fold.operands[0].count() / fold.shape().count();
}

// Whether each of several results depends on its own operand alone, through a plain op.
bool is_separable(const Node& node) {
  if (node.kind() != ir::OpKind::Nest || node.regions.empty() || node.shapes.size() == 1)
    return false;
  for (size_t i = 0; i < node.shapes.size(); ++i) {
    if (!ir::monoid_of(*node.regions[0], i)) return false;
  }
  return true;
}

// Whether a scatter takes each update from its own target, as x.at[i].subtract(u) does.
bool subtracts_updates(const Node& node) {
  if (node.op != Op::Scatter || node.regions.empty() || ir::most_repeats(node) == 1) return false;
  const ir::Graph& region = *node.regions[0];
  const size_t count = region.results.size();
  for (size_t i = 0; i < count; ++i) {
    const Value result = region.results[i];
    if (!is_float(result.type()) || !info(result.type()).format.has_sign ||
        result.op() != Op::Subtract ||
        result.node->operands != Values{region.parameters[i], region.parameters[count + i]}) {
      return false;
    }
  }
  return true;
}

bool has_narrow_accumulator(const Node& node) {
  if (!is_fold(node) || !is_narrow_float(node.shape().type) ||
      (node.op == Op::Cumulate && steps_of(node) <= kMostStepsAsWritten)) {
    return false;
  }
  const std::optional<Op> monoid = ir::monoid_of(*node.regions[0]);
  return monoid == Op::Add || monoid == Op::Multiply;
}

bool is_long_custom_fold(const Node& node) {
  return is_fold(node) && !ir::monoid_of(*node.regions[0]) &&
         (node.op == Op::Cumulate || node.attrs<ir::ReduceAttrs>().ordered) &&
         steps_of(node) > kMostStepsAsWritten;
}

Values fold_in_f32(Builder& builder, const Node& fold) {
  Node wide = fold;
  const std::optional<Op> monoid = ir::monoid_of(*fold.regions[0]);
  wide.regions = {monoid ? ir::binary_region(*monoid, ElementType::F32)
                         : widened(*fold.regions[0], ElementType::F32)};
  const Values& scalars = wide.regions[0]->parameters;
  for (size_t i = 0; i < scalars.size(); ++i)
    wide.operands[i] = builder.convert(wide.operands[i], scalars[i].type());
  for (size_t i = 0; i < wide.shapes.size(); ++i) wide.shapes[i].type = scalars[i].type();
  Values results = builder.add(std::move(wide));
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = builder.convert(results[i], fold.shapes[i].type);
  return results;
}

template <class Attrs>
Attrs regrouping(Attrs attrs) {
  attrs.regroups = true;
  return attrs;
}

std::optional<Values> make_accurate(Builder& builder, const Node& node);

// Fusion joins the reductions again, and each now fills vectors. A difference becomes a sum.
Values separately(Builder& builder, const Node& node) {
  const size_t count = node.shapes.size();
  Values results;
  for (size_t i = 0; i < count; ++i) {
    const Shape& shape = node.shapes[i];
    const std::optional<Op> monoid = ir::monoid_of(*node.regions[0], i);
    const Value second = node.operands[count + i];
    Node one{node.op,
             {node.operands[i], monoid ? second : builder.elementwise(Op::Negate, {second})},
             {shape},
             node.attributes,
             {ir::binary_region(monoid.value_or(Op::Add), shape.type)}};
    one.operands.insert(one.operands.end(), node.operands.begin() + 2 * count, node.operands.end());
    if (node.op == Op::Reduce) one.attributes = ir::ReduceAttrs{node.attrs<ir::ReduceAttrs>().axes};
    const std::optional<Values> better = make_accurate(builder, one);
    results.push_back(better ? better->front() : builder.add(one)[0]);
  }
  return results;
}

std::optional<Values> make_accurate(Builder& builder, const Node& node) {
  if (is_separable(node) || subtracts_updates(node)) return separately(builder, node);
  if (gathers_rounding_error(node)) return Values{scatter_accurately(builder, node)};
  if (has_narrow_accumulator(node)) return fold_in_f32(builder, node);
  if (!is_long_custom_fold(node) || !rounds_and_is_associative(*node.regions[0]))
    return std::nullopt;
  Node regrouped = node;
  regrouped.attributes = node.op == Op::Cumulate
                             ? ir::Attributes(regrouping(node.attrs<ir::CumulateAttrs>()))
                             : ir::Attributes(regrouping(node.attrs<ir::ReduceAttrs>()));
  return fold_in_f32(builder, regrouped);
}

}  // namespace

ir::Region make_sums_accurate(const ir::Region& graph, const Settings& /*settings*/) {
  const auto may_change = [](const Node& node) {
    return is_separable(node) || subtracts_updates(node) || gathers_rounding_error(node) ||
           has_narrow_accumulator(node) || is_long_custom_fold(node);
  };
  return ir::contains(*graph, may_change) ? ir::rewrite(*graph, make_accurate) : graph;
}

}  // namespace nybble::opt
