#include "opt/hoist_invariants.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "ir/trip_count.h"
#include "opt/invariant_work.h"
#include "opt/tidy_loop.h"

namespace nybble::opt {
namespace {

using ir::Builder;
using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;
using Work = std::vector<InvariantWork>;

constexpr double kUnknownTrips = 64;
// Some microseconds.
constexpr double kMostSpeculatedCost = 100'000;

bool anything(const Node& /*node*/) { return true; }

bool surely_ends(const Node& node) {
  return node.kind() != ir::OpKind::Control && node.op != Op::CustomCall &&
         node.op != Op::PerDevice;
}

// The loop takes the work as further operands.
Node with_work_ahead(Builder& outer, const Node& loop, const Work& work) {
  if (work.empty()) return loop;
  const ir::Graph& body = *loop.regions[1];
  Values given = body.parameters;
  const auto by_id = [&](const Values& values) {
    Values known(body.value_count);
    for (size_t i = 0; i < values.size(); ++i) known[given[i].id()] = values[i];
    return known;
  };
  Values hoisted;
  for (const InvariantWork& each : work) hoisted.push_back(each.value);
  given.insert(given.end(), hoisted.begin(), hoisted.end());

  Node draft = loop;
  std::ranges::copy(build_needed(outer, body, by_id(loop.operands), hoisted, false),
                    std::back_inserter(draft.operands));
  outer.set_location(loop.location);
  const std::vector<Shape> shapes = ir::shapes_of(draft.operands);
  draft.regions[0] = ir::make_region(shapes, [&](Builder& inner, const Values& parameters) {
    return inner.inline_graph(*loop.regions[0],
                              {parameters.begin(), parameters.begin() + loop.operands.size()});
  });
  draft.regions[1] = ir::make_region(shapes, [&](Builder& inner, const Values& parameters) {
    return build_needed(inner, body, by_id(parameters), body.results, true);
  });
  return draft;
}

Values add_tidied(Builder& builder, Node loop) {
  const std::optional<Values> tidied = tidy_loop(builder, loop);
  return tidied ? *tidied : builder.add(std::move(loop));
}

Values add_if_it_starts(Builder& builder, const Node& loop, const Work& work) {
  const std::vector<Shape> shapes = ir::shapes_of(loop.operands);
  const ir::Region skip = ir::make_region(shapes, [&](Builder& /*inner*/, const Values& all) {
    return Values(all.begin(), all.begin() + std::ssize(loop.shapes));
  });
  const ir::Region run = ir::make_region(shapes, [&](Builder& inner, const Values& all) {
    Node draft = loop;
    draft.operands = all;
    return add_tidied(inner, with_work_ahead(inner, draft, work));
  });
  Values operands = loop.operands;
  const Value starts = builder.inline_graph(*loop.regions[0], operands)[0];
  operands.insert(operands.begin(), builder.convert(starts, ElementType::I32));
  return builder.add({Op::Case, operands, loop.shapes, {}, {skip, run}});
}

Repetition steps_of(const Node& loop, bool (*may_move)(const Node&)) {
  std::vector<bool> is_fixed(loop.operands.size(), true);
  std::fill_n(is_fixed.begin(), loop.shapes.size(), false);
  const std::optional<int64_t> trips = ir::trip_count(loop);
  return {is_fixed, trips ? static_cast<double>(*trips) : kUnknownTrips, may_move};
}

// `stays` tells which operands are the same even at each step of a loop around this one.
Values hoist(Builder& builder, Node loop, const std::vector<bool>& stays) {
  const std::optional<int64_t> trips = ir::trip_count(loop);
  if (trips == 0) return builder.add(std::move(loop));
  const bool can_ask = !loop.regions[0]->has_effects;
  Repetition steps = steps_of(loop, trips || can_ask ? anything : surely_ends);
  const Work work = choose_invariant_work(*loop.regions[1], steps);
  if (work.empty()) return builder.add(std::move(loop));
  double cost = 0;
  for (const InvariantWork& each : work) cost += each.cost;
  if (trips || !can_ask || cost <= kMostSpeculatedCost)
    return add_tidied(builder, with_work_ahead(builder, loop, work));

  // What can leave the outer loop too must not be hidden from it in a branch.
  steps.may_move = surely_ends;
  for (size_t i = 0; i < stays.size(); ++i) steps.is_fixed[i] = steps.is_fixed[i] && stays[i];
  loop = with_work_ahead(builder, loop, choose_invariant_work(*loop.regions[1], steps));
  const Work rest = choose_invariant_work(*loop.regions[1], steps_of(loop, anything));
  return rest.empty() ? add_tidied(builder, loop) : add_if_it_starts(builder, loop, rest);
}

ir::Region hoist_in(const ir::Region& graph, const Repetition& around) {
  if (!ir::contains(*graph, Op::While)) return graph;
  const std::vector<bool> is_invariant = find_invariants(*graph, around);
  return ir::rewrite_level(*graph, [&](Builder& builder, Node draft) -> std::optional<Values> {
    for (size_t i = 0; i < draft.regions.size(); ++i) {
      ir::Region& region = draft.regions[i];
      const bool is_body = draft.op == Op::While && i == 1;
      region =
          is_body ? hoist_in(region, steps_of(draft, surely_ends)) : hoist_invariants(region, {});
    }
    if (draft.op != Op::While) return builder.add(std::move(draft));
    std::vector<bool> stays;
    for (const Value old : graph->nodes[draft.id]->operands)
      stays.push_back(is_invariant[old.id()]);
    return hoist(builder, std::move(draft), stays);
  });
}

}  // namespace

ir::Region hoist_invariants(const ir::Region& graph, const Settings& /*settings*/) {
  return hoist_in(graph, {std::vector<bool>(graph->parameters.size()), 1, surely_ends});
}

}  // namespace nybble::opt
