#include "opt/dots/loop_weights.h"

#include <algorithm>
#include <map>

#include "ir/match.h"
#include "ir/rewrite.h"
#include "opt/dots/space.h"
#include "opt/tidy_loop.h"

namespace nybble::opt::dots {
namespace {

using ir::Op;
using ir::Value;

constexpr int kMostSteps = 12;
constexpr int kMostDecodingSteps = 8;
constexpr int64_t kMostEntries = 16;

bool is_table_lookup(Value value) {
  const ir::Values& operands = value.node->operands;
  return value.op() == Op::Gather && operands.size() == 2 && operands[0].count() <= kMostEntries;
}

bool is_spread(Value value) {
  value = ir::strip_reshapes(value);
  return value.op() == Op::View && 2 * value.node->operands[0].count() <= value.count();
}

// Whether a value follows element by element from packed codes, as those of two parts or of a table
// do.
bool is_decoded(Value value, int steps_left) {
  if (is_packed(value.type())) return true;
  const ir::Values& operands = value.node->operands;
  if (steps_left == 0) return false;
  if (is_table_lookup(value)) return is_decoded(operands[1], steps_left - 1);
  if (value.op() != Op::Reshape &&
      (value.node->kind() != ir::OpKind::Elementwise || is_float(value.type())))
    return false;
  const auto is_code = [&](Value operand) { return is_decoded(operand, steps_left - 1); };
  const auto codes = std::ranges::count_if(operands, is_code);
  return codes > 0 && codes + std::ranges::count_if(operands, is_spread) >= std::ssize(operands);
}

// Whether a value is low-bit weights, converted, rearranged, scaled and offset.
bool is_dequantised(Value value, int steps_left) {
  if (is_low_bit(value.type()) || is_decoded(value, kMostDecodingSteps)) return true;
  if (steps_left == 0 || bit_width(value.type()) > 32) return false;
  const ir::Values& operands = value.node->operands;
  const Op op = value.op();
  if (op == Op::Reshape || op == Op::Convert || op == Op::View) {
    return !is_spread(value) && is_dequantised(operands[0], steps_left - 1);
  }
  const bool commutes = op == Op::Add || op == Op::Multiply;
  if (!commutes && op != Op::Subtract && op != Op::Divide) return false;
  if (is_spread(operands[1])) return is_dequantised(operands[0], steps_left - 1);
  return commutes && is_spread(operands[0]) && is_dequantised(operands[1], steps_left - 1);
}

bool is_used(const ir::Graph& graph, Value value) {
  return std::ranges::count(graph.results, value) > 0 ||
         std::ranges::any_of(graph.nodes, [&](const auto& node) {
           return std::ranges::count(node->operands, value) > 0;
         });
}

// Whether nothing but dots reads an invariant operand of a loop, or parts of it.
bool is_only_multiplied(const ir::Node& loop, size_t operand) {
  const ir::Graph& body = *loop.regions[1];
  if (operand < loop.shapes.size() ||
      is_used(*loop.regions[0], loop.regions[0]->parameters[operand])) {
    return false;
  }
  std::vector<bool> is_part(body.value_count);
  is_part[body.parameters[operand].id()] = true;
  for (const auto& node : body.nodes) {
    for (size_t i = 0; i < node->operands.size(); ++i) {
      if (!is_part[node->operands[i].id()] || node->op == Op::Dot) continue;
      if (node->op == Op::While && is_only_multiplied(*node, i)) continue;
      const bool passes_on = node->op == Op::Reshape || node->op == Op::View ||
                             node->op == Op::Convert || node->op == Op::Gather;
      if (!passes_on || i > 0) return false;
      is_part[node->first_value_id] = true;
    }
  }
  return std::ranges::none_of(body.results, [&](Value result) { return is_part[result.id()]; });
}

// Computes a dequantised value again. `stored` gives each array that it is made from.
Value recompute(ir::Builder& builder, Value value, FunctionRef<Value(Value)> stored) {
  const bool is_stored = is_packed(value.type()) ||
                         (is_low_bit(value.type()) && !is_decoded(value, kMostDecodingSteps));
  if (is_stored && value.op() != Op::Reshape && value.op() != Op::View) return stored(value);
  ir::Node draft = *value.node;
  const bool is_last = value.op() == Op::View && is_spread(value);
  for (Value& operand : draft.operands) {
    const bool is_table = is_table_lookup(value) && &operand == draft.operands.data();
    operand = is_last || is_table ? stored(operand) : recompute(builder, operand, stored);
  }
  return builder.add(std::move(draft))[0];
}

}  // namespace

std::optional<ir::Values> dequantise_in_loop(ir::Builder& builder, const ir::Node& draft) {
  if (draft.op != Op::While) return std::nullopt;
  ir::Node loop = draft;
  std::vector<size_t> moved;
  std::map<int64_t, size_t> places;
  for (size_t i = draft.shapes.size(); i < draft.operands.size(); ++i) {
    const Value operand = draft.operands[i];
    if (is_low_bit(operand.type()) || !is_dequantised(operand, kMostSteps) ||
        !is_only_multiplied(draft, i)) {
      continue;
    }
    moved.push_back(i);
    recompute(builder, operand, [&](Value array) {
      if (places.emplace(array.id(), loop.operands.size()).second) loop.operands.push_back(array);
      return array;
    });
  }
  if (moved.empty()) return std::nullopt;
  for (size_t region = 0; region < loop.regions.size(); ++region) {
    const auto build = [&](ir::Builder& inner, const ir::Values& parameters) {
      ir::Values arguments(parameters.begin(), parameters.begin() + draft.operands.size());
      for (const size_t i : moved) {
        arguments[i] = recompute(inner, draft.operands[i],
                                 [&](Value array) { return parameters[places.at(array.id())]; });
      }
      return ir::rewrite_into(inner, *draft.regions[region], arguments, dequantise_in_loop);
    };
    loop.regions[region] = ir::make_region(ir::shapes_of(loop.operands), build);
  }
  const std::optional<ir::Values> tidied = tidy_loop(builder, loop);
  return tidied ? tidied : builder.add(std::move(loop));
}

}  // namespace nybble::opt::dots
