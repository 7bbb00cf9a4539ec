#include "opt/tidy_loop.h"

#include <algorithm>

#include "ir/match.h"

namespace nybble::opt {
namespace {

using ir::Builder;
using ir::Value;
using ir::Values;

// Marks the parameters that a node reads, or that are returned in another's place.
void mark_reads(const ir::Graph& graph, bool is_body, std::vector<bool>& is_read) {
  std::vector<bool> used(graph.value_count);
  for (const auto& node : graph.nodes) {
    for (const Value operand : node->operands) used[operand.id()] = true;
  }
  for (size_t i = 0; i < graph.results.size(); ++i) {
    if (!is_body || graph.results[i] != graph.parameters[i]) used[graph.results[i].id()] = true;
  }
  for (size_t i = 0; i < is_read.size(); ++i)
    is_read[i] = is_read[i] || used[graph.parameters[i].id()];
}

Values pick_values(const Values& values, const std::vector<size_t>& positions) {
  Values picked;
  picked.reserve(positions.size());
  for (const size_t position : positions) picked.push_back(values[position]);
  return picked;
}

}  // namespace

std::optional<Values> tidy_loop(Builder& builder, const ir::Node& loop) {
  const ir::Graph& condition = *loop.regions[0];
  const ir::Graph& body = *loop.regions[1];
  const Values& operands = loop.operands;
  std::vector<bool> is_read(operands.size());
  mark_reads(condition, false, is_read);
  mark_reads(body, true, is_read);

  std::vector<size_t> carried;
  std::vector<size_t> invariant;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].count() == 0) continue;
    if (i < body.results.size() && body.results[i] != body.parameters[i]) {
      carried.push_back(i);
    } else if (is_read[i] && !ir::splat_bits(operands[i])) {
      invariant.push_back(i);
    }
  }
  if (carried.size() == loop.shapes.size() && carried.size() + invariant.size() == operands.size())
    return std::nullopt;

  const auto inline_region = [&](Builder& inner, const ir::Graph& region,
                                 const Values& parameters) {
    Values arguments(operands.size());
    for (size_t i = 0; i < parameters.size(); ++i) {
      arguments[i < carried.size() ? carried[i] : invariant[i - carried.size()]] = parameters[i];
    }
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (!arguments[i])
        arguments[i] =
            inner.splat_bits(operands[i].shape(), ir::splat_bits(operands[i]).value_or(0));
    }
    return inner.inline_graph(region, arguments);
  };
  const Values changed = builder.while_loop(
      pick_values(operands, carried), pick_values(operands, invariant),
      [&](Builder& inner, const Values& parameters) {
        return inline_region(inner, condition, parameters)[0];
      },
      [&](Builder& inner, const Values& parameters) {
        return pick_values(inline_region(inner, body, parameters), carried);
      });
  Values results(operands.begin(), operands.begin() + loop.shapes.size());
  for (size_t i = 0; i < carried.size(); ++i) results[carried[i]] = changed[i];
  return results;
}

}  // namespace nybble::opt
