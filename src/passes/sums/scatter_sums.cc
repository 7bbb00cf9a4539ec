#include "passes/sums/scatter_sums.h"

#include "ir/match.h"
#include "ir/scatter.h"
#include "passes/math/expr.h"
#include "passes/sums/row_updates.h"

namespace nybble::passes {
namespace {

using ir::Builder;
using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;
using math::Expr;
using enum ElementType;

// So many updates may meet in a plain scatter. Merging costs a few scatters, so it waits for more.
constexpr int64_t kPlainNarrowRepeats = 4;
constexpr int64_t kPlainRepeats = 64;
constexpr int64_t kPlainSparseRepeats = 1024;
// So many roundings in f32 stay well below one of f16.
constexpr int64_t kMostRepeatsInF32 = 4096;

// Whether converting the whole target would cost more than merging the updates.
bool is_sparse(const Node& scatter) {
  return scatter.shape().count() > merging_cost({&scatter, 1});
}

Value scatter_in(Builder& builder, Node scatter, ElementType wide) {
  const ElementType type = std::exchange(scatter.shapes[0].type, wide);
  for (const int i : {0, 1}) scatter.operands[i] = builder.convert(scatter.operands[i], wide);
  scatter.regions = {ir::binary_region(Op::Add, wide)};
  return builder.convert(builder.add(std::move(scatter))[0], type);
}

// A second target collects the exact error of each addition.
Value scatter_compensated(Builder& builder, Node scatter) {
  const Value updates = scatter.operands[1];
  scatter.operands.insert(scatter.operands.begin() + 1,
                          {builder.splat(scatter.shape(), -0.0), updates});
  scatter.shapes.push_back(scatter.shape());
  const auto add = [](Builder& inner, const Values& x) {
    const Expr before{&inner, x[0]};
    const Expr term{&inner, x[2]};
    const Expr sum = before + term;
    const Expr added = sum - before;
    const Expr error = (before - (sum - added)) + (term - added);
    return Values{sum.value, (Expr{&inner, x[1]} + error).value};
  };
  scatter.regions = {ir::make_region(std::vector(4, Shape{F64, {}}), add)};
  const Values results = builder.add(std::move(scatter));
  const Expr sum{&builder, results[0]};
  const Expr error{&builder, results[1]};
  return select(is_finite(error), sum + error, sum).value;
}

}  // namespace

bool gathers_rounding_error(const Node& node) {
  if (node.op != Op::Scatter || node.regions.empty() || !is_float(node.shape().type) ||
      ir::monoid_of(*node.regions[0]) != Op::Add) {
    return false;
  }
  const int64_t repeats = ir::most_repeats(node);
  if (is_narrow_float(node.shape().type)) return repeats > kPlainNarrowRepeats;
  return repeats > kPlainRepeats && (repeats > kPlainSparseRepeats || !is_sparse(node));
}

Value scatter_accurately(Builder& builder, const Node& scatter) {
  const ElementType type = scatter.shape().type;
  if (is_sparse(scatter)) return add_merged(builder, scatter.operands[0], {&scatter, 1});
  if (type == F64) return scatter_compensated(builder, scatter);
  const bool f32_will_do = type != F32 && ir::most_repeats(scatter) <= kMostRepeatsInF32;
  return scatter_in(builder, scatter, f32_will_do ? F32 : F64);
}

}  // namespace nybble::passes
