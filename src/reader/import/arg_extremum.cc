#include "reader/import/arg_extremum.h"

#include <algorithm>

#include "ir/builder.h"

namespace nybble::reader {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;

// The arguments are (a, a's index, b, b's index).
Value is_better(Builder& builder, const Values& x, bool largest) {
  return largest ? builder.binary(Op::Less, x[2], x[0]) : builder.binary(Op::Less, x[0], x[2]);
}

Values as_jax_writes_it(Builder& builder, const Values& x, bool largest) {
  const Value wins = builder.binary(Op::Or, is_better(builder, x, largest),
                                    builder.binary(Op::NotEqual, x[0], x[0]));
  const Value wins_tie = builder.binary(Op::And, builder.binary(Op::Equal, x[0], x[2]),
                                        builder.binary(Op::Less, x[1], x[3]));
  return {builder.select(wins, x[0], x[2]),
          builder.select(builder.binary(Op::Or, wins, wins_tie), x[1], x[3])};
}

Values in_any_order(Builder& builder, const Values& x, bool largest) {
  const Value earlier = builder.binary(Op::Less, x[1], x[3]);
  const Value wins_tie = builder.binary(Op::And, builder.binary(Op::Equal, x[0], x[2]), earlier);
  Value wins = builder.binary(Op::Or, is_better(builder, x, largest), wins_tie);
  if (is_float(x[0].type())) {
    const Value first_nan =
        builder.binary(Op::And, builder.binary(Op::NotEqual, x[0], x[0]),
                       builder.binary(Op::Or, builder.binary(Op::Equal, x[2], x[2]), earlier));
    wins = builder.binary(Op::Or, wins, first_nan);
  }
  return {builder.select(wins, x[0], x[2]), builder.select(wins, x[1], x[3])};
}

// In both graphs the parameters are the first nodes.
bool same_expression(Value a, Value b) {
  if (a.op() != b.op()) return false;
  if (a.op() == Op::Parameter) return a.id() == b.id();
  return std::ranges::equal(a.node->operands, b.node->operands, same_expression);
}

}  // namespace

ir::Region commutative_arg_extremum(const ir::Graph& region) {
  if (region.parameters.size() != 4 || is_complex(region.parameters[0].type()) ||
      !is_integer(region.parameters[1].type())) {
    return nullptr;
  }
  for (const bool largest : {true, false}) {
    const auto build = [&](auto body) {
      return ir::make_region(ir::shapes_of(region.parameters),
                             [&](Builder& b, const Values& x) { return body(b, x, largest); });
    };
    if (std::ranges::equal(build(as_jax_writes_it)->results, region.results, same_expression)) {
      return build(in_any_order);
    }
  }
  return nullptr;
}

}  // namespace nybble::reader
