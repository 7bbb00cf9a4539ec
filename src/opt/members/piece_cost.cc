#include "opt/members/piece_cost.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ir/dot.h"
#include "ir/match.h"
#include "ir/routine.h"
#include "ir/trip_count.h"
#include "opt/invariant_work.h"

namespace nybble::opt {
namespace {

using ir::Op;

// Costs are in vector instructions, of which a core does about three in a nanosecond.
constexpr double kLanes = 16;
// An op on fewer vectors than this waits for the one before.
constexpr double kLeastVectors = 1.5;
constexpr double kProductCall = 300;
// For each vector of an operand that all members share, if it is too large for the first cache.
constexpr double kFarVector = 8;
constexpr int64_t kNearBytes = 32 << 10;
constexpr double kCopyPerByte = 0.5;
constexpr double kUnknownTrips = 32;

constexpr double kMostOverhead = 1.25;
constexpr double kLeastPiece = 30'000;
// Threads can share each step of a loop well enough if it is this long.
constexpr double kLongStep = 60'000;
constexpr int64_t kFewPieces = 8;
// Beyond these, pieces get smaller only until they fit the first cache.
constexpr int64_t kEnoughPieces = 256;

double trips_of(const ir::Node& loop) {
  const std::optional<int64_t> trips = ir::trip_count(loop);
  return trips ? static_cast<double>(*trips) : kUnknownTrips;
}

double product_cost(const ir::Node& dot, const Dims& operand_strides, double share) {
  const Dims& contracted = dot.attrs<ir::DotAttrs>().lhs_contracting;
  const auto depth = static_cast<double>(product(pick(dot.operands[0].dims(), contracted)));
  double cost = std::max(share * static_cast<double>(dot.shape().count()) / kLanes, kLeastVectors) *
                depth / 2;
  for (size_t i = 0; i < operand_strides.size(); ++i) {
    const Shape& shape = dot.operands[i].shape();
    if (operand_strides[i] != 0) continue;
    cost +=
        static_cast<double>(shape.count()) / kLanes * (shape.bytes() > kNearBytes ? kFarVector : 1);
  }
  return cost + std::min(cost, kProductCall);
}

double node_cost(const ir::Node& node, int64_t stride, const Cutting& cutting) {
  const double share = stride == 0 ? 1
                                   : static_cast<double>(cutting.piece_members) /
                                         static_cast<double>(cutting.members);
  if (node.op == Op::Dot) return product_cost(node, *cutting.operand_strides(node, stride), share);
  if (node.op == Op::Routine)
    return kProductCall + share * node.attrs<ir::RoutineAttrs>().routine->flops() / 4;
  if (node.op == Op::View || node.kind() == ir::OpKind::Source || node.kind() == ir::OpKind::Alias)
    return 0;
  const bool is_nest = node.kind() == ir::OpKind::Nest;
  const int64_t count = is_nest ? ir::nest_points(node) : node.shape().count();
  const double each = node.kind() == ir::OpKind::Elementwise ? info(node.op).cost
                      : node.kind() == ir::OpKind::Opaque    ? 10 * kLanes
                                                             : 3;
  return each *
         (count == 1 ? 1 : std::max(share * static_cast<double>(count) / kLanes, kLeastVectors));
}

// What is the same at each of `trips` steps will be hoisted, or else is only read in part.
double scope_cost(const Scope& scope, const Cutting& cutting, double trips) {
  const ir::Graph& graph = *scope.graph;
  std::vector<bool> is_fixed(graph.parameters.size());
  if (scope.owner != nullptr && scope.owner->op == Op::While)
    std::fill(is_fixed.begin() + std::ssize(scope.owner->shapes), is_fixed.end(), true);
  const std::vector<bool> is_invariant =
      find_invariants(graph, {is_fixed, trips, [](const ir::Node& /*node*/) { return true; }});
  double total = 0;
  for (const auto& node : graph.nodes) {
    double cost = 0;
    if (const auto inner = scope.inner.find(node->id); inner != scope.inner.end()) {
      for (const auto& region : inner->second) {
        cost += node->op == Op::While
                    ? scope_cost(*region, cutting, trips_of(*node))
                    : scope_cost(*region, cutting, 1) / static_cast<double>(inner->second.size());
      }
    } else if (node->op != Op::Barrier) {
      for (const int64_t stride : scope.strides[node->first_value_id])
        cost += node_cost(*node, stride, cutting);
    }
    total += is_invariant[node->first_value_id] ? cost : trips * cost;
  }
  return total;
}

// A piece of an operand is a copy, unless the members lie along its first axis.
double gathered_bytes(const Scope& scope, int64_t members, size_t carried) {
  double bytes = 0;
  for (const ir::Value operand : std::span(scope.graph->parameters).subspan(carried)) {
    const Dims& strides = scope.strides[operand.id()];
    if (!strides.empty() && strides[0] != 0 && strides[0] * members < operand.count())
      bytes += static_cast<double>(operand.shape().bytes());
  }
  return bytes;
}

}  // namespace

std::optional<Cutting> choose_pieces(const Demands& demands, int64_t members) {
  const Scope& scope = demands.scope();
  double carried_bytes = 0;
  for (const ir::Value result : demands.loop().results()) {
    if (scope.strides[result.id()][0] != 0)
      carried_bytes += static_cast<double>(result.shape().bytes());
  }
  const double whole = scope_cost(scope, {members, members}, 1);
  const double copies =
      kCopyPerByte * (carried_bytes + gathered_bytes(scope, members, demands.loop().shapes.size()));
  std::optional<Cutting> best;
  int64_t best_pieces = 0;
  for (int64_t wanted = 2; wanted < 2 * members && carried_bytes > 0; wanted *= 2) {
    const int64_t least = ceil_div(members, wanted);
    const Cutting cutting{members, least > 8 ? round_up(least, 8) : least};
    const int64_t pieces = ceil_div(members, cutting.piece_members);
    const double piece = scope_cost(scope, cutting, 1);
    const bool is_fine_enough =
        best_pieces >= kEnoughPieces && carried_bytes <= kNearBytes / 4.0 * best_pieces;
    if (piece < kLeastPiece || is_fine_enough) break;
    if (pieces < 2 || pieces * piece + copies > kMostOverhead * whole) continue;
    best = cutting;
    best_pieces = pieces;
  }
  const bool has_long_steps = whole > kLongStep * trips_of(demands.loop());
  return best_pieces < kFewPieces && has_long_steps ? std::nullopt : best;
}

}  // namespace nybble::opt
