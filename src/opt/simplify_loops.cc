#include "opt/simplify_loops.h"

#include <algorithm>

#include "ir/match.h"
#include "ir/trip_count.h"
#include "opt/tidy_loop.h"

namespace nybble::opt {
namespace {

using ir::Builder;
using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;

constexpr int64_t kMostUnrolledTrips = 5;
constexpr size_t kMostUnrolledNodes = 150;
constexpr int64_t kMostTableElements = 16;

// Steps that only compute fuse into one kernel, as the rounds of JAX's random numbers for a CPU do.
bool is_better_unrolled(const ir::Graph& body, int64_t trips) {
  const auto fuses = [](const auto& node) {
    const ir::OpKind kind = node->kind();
    if (node->op == Op::View) {
      const int64_t count = node->operands[0].count();
      return count <= kMostTableElements || count < node->shape().count();
    }
    return kind == ir::OpKind::Elementwise || kind == ir::OpKind::Source || node->op == Op::Reshape;
  };
  return trips == 1 || (trips <= kMostUnrolledTrips && body.nodes.size() <= kMostUnrolledNodes &&
                        std::ranges::all_of(body.nodes, fuses));
}

Values unroll(Builder& builder, const Node& loop, int64_t trips, ir::Rule rule) {
  Values values = loop.operands;
  for (int64_t trip = 0; trip < trips; ++trip)
    std::ranges::copy(ir::rewrite_into(builder, *loop.regions[1], values, rule), values.begin());
  values.resize(loop.shapes.size());
  return values;
}

// Whether a carried value goes 0, 1, 2, ... and has room for that.
bool is_counter(const Node& loop, size_t position) {
  const ir::Graph& body = *loop.regions[1];
  const Node& next = *body.results[position].node;
  const ElementType type = loop.shapes[position].type;
  return is_integer(type) && bit_width(type) >= 32 &&
         ir::splat_bits(loop.operands[position]) == 0 && next.op == Op::Add &&
         next.operands[0] == body.parameters[position] && ir::splat_bits(next.operands[1]) == 1;
}

// JAX asks of every index whether it is negative, which a counter never is.
bool tests_sign_of_counter(const Node& test, const Node& loop, const Values& parameters) {
  if (test.op != Op::Less || ir::splat_bits(test.operands[1]) != 0) return false;
  const size_t position = std::ranges::find(parameters, test.operands[0]) - parameters.begin();
  return position < loop.shapes.size() && is_counter(loop, position);
}

ir::Region without_sign_tests(const Node& loop, ir::Rule rule) {
  return ir::make_region(ir::shapes_of(loop.operands), [&](Builder& builder, const Values& all) {
    return ir::rewrite_into(builder, *loop.regions[1], all, [&](Builder& inner, const Node& draft) {
      return tests_sign_of_counter(draft, loop, all) ? Values{inner.splat(draft.shape(), 0)}
                                                     : rule(inner, draft);
    });
  });
}

}  // namespace

std::optional<Values> simplify_loop(Builder& builder, const Node& loop, ir::Rule rule) {
  const ir::Graph& body = *loop.regions[1];
  const int64_t trips = ir::trip_count(loop).value_or(INT32_MAX);
  if (!loop.regions[0]->has_effects && is_better_unrolled(body, trips))
    return unroll(builder, loop, trips, rule);
  const auto is_needless = [&](const auto& node) {
    return tests_sign_of_counter(*node, loop, body.parameters);
  };
  if (trips >= INT32_MAX || std::ranges::none_of(body.nodes, is_needless))
    return tidy_loop(builder, loop);
  Node simpler = loop;
  simpler.regions[1] = without_sign_tests(loop, rule);
  const std::optional<Values> tidied = tidy_loop(builder, simpler);
  return tidied ? tidied : builder.add(std::move(simpler));
}

}  // namespace nybble::opt
