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
constexpr double kLeastVectors = 1.5;
// An op that needs another's result waits for as long as so many vectors take.
constexpr double kLatency = 3.5;
constexpr double kRowStart = 2;
constexpr double kLineBytes = 64;
constexpr double kStepStart = 20;
constexpr double kNestStart = 15;
constexpr double kRoutineCall = 300;
constexpr double kOpaqueElement = 3;
constexpr int64_t kMostInOneLane = 1024;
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
  return cost + std::min(cost, kRoutineCall);
}

// How many consecutive elements of an array a piece has, unless that is all of them.
std::optional<double> run_length(ir::Value array, int64_t stride, const Cutting& cutting) {
  if (stride == 0 || stride * cutting.members >= array.count()) return std::nullopt;
  return static_cast<double>(stride * cutting.piece_members);
}

// Sorts, running totals, long scatters and factorisations give each small member a lane.
double share_of(const ir::Node& node, int64_t stride, const Cutting& cutting) {
  if (stride == 0) return 1;
  const bool takes_lanes = (node.kind() == ir::OpKind::Opaque && node.op != Op::Dot) ||
                           node.op == Op::Cumulate ||
                           (node.op == Op::Scatter && ir::nest_points(node) > node.shape().count());
  const bool is_small = node.shape().count() <= kMostInOneLane * cutting.members;
  const int64_t paid =
      round_up(cutting.piece_members, takes_lanes && is_small ? static_cast<int64_t>(kLanes) : 1);
  return static_cast<double>(std::min(paid, cutting.members)) /
         static_cast<double>(cutting.members);
}

// Kernels follow the layout of the loop's state, whatever that of their inner values.
std::optional<double> state_run_length(const Scope& scope, const Cutting& cutting) {
  if (scope.owner == nullptr || scope.owner->op != Op::While) return std::nullopt;
  ir::Value smallest;
  for (const ir::Value state :
       std::span(scope.graph->parameters).first(scope.owner->shapes.size())) {
    const Dims& strides = scope.strides[state.id()];
    if (!strides.empty() && strides[0] != 0 && (!smallest || state.count() < smallest.count()))
      smallest = state;
  }
  return smallest ? run_length(smallest, scope.strides[smallest.id()][0], cutting) : std::nullopt;
}

double node_cost(const ir::Node& node, int64_t stride, const Cutting& cutting,
                 std::optional<double> state_run) {
  const double share = share_of(node, stride, cutting);
  if (node.op == Op::Dot) return product_cost(node, *cutting.operand_strides(node, stride), share);
  if (node.op == Op::Routine)
    return kRoutineCall + share * node.attrs<ir::RoutineAttrs>().routine->flops() / 4;
  if (node.op == Op::View || node.kind() == ir::OpKind::Source || node.kind() == ir::OpKind::Alias)
    return 0;
  const int64_t count =
      node.kind() == ir::OpKind::Nest ? ir::nest_points(node) : node.shape().count();
  const double elements = share * static_cast<double>(count);
  if (node.kind() == ir::OpKind::Opaque) return kRoutineCall + kOpaqueElement * elements;
  const bool is_elementwise = node.kind() == ir::OpKind::Elementwise;
  const double each = is_elementwise ? info(node.op).cost : 3;
  if (count == 1) return each;
  // A short row does not fill a vector, and an op that moves elements finds each row anew.
  const std::optional<double> run = state_run && stride != 0 && count > cutting.members
                                        ? state_run
                                        : run_length(node.results()[0], stride, cutting);
  const double per_element =
      run ? (std::max(*run / kLanes, 1.0) + (is_elementwise ? 0 : kRowStart)) / *run : 1 / kLanes;
  return each * std::max(elements * per_element, kLeastVectors) +
         (node.kind() == ir::OpKind::Nest ? kNestStart : 0);
}

// Of the longest chain of arithmetic in one step, however few members it has.
double latency_of(const ir::Graph& graph, const std::vector<bool>& is_invariant) {
  std::vector<double> ready(graph.nodes.size());
  for (const auto& node : graph.nodes) {
    if (is_invariant[node->first_value_id]) continue;
    for (const ir::Value operand : node->operands)
      ready[node->id] = std::max(ready[node->id], ready[operand.node->id]);
    if (node->kind() == ir::OpKind::Elementwise) ready[node->id] += kLatency * info(node->op).cost;
    if (node->kind() == ir::OpKind::Nest) ready[node->id] += kLatency * kNestStart;
  }
  return ready.empty() ? 0 : std::ranges::max(ready);
}

// What is the same at each of `trips` steps will be hoisted, or else is only read in part.
double scope_cost(const Scope& scope, const Cutting& cutting, double trips) {
  const ir::Graph& graph = *scope.graph;
  std::vector<bool> is_fixed(graph.parameters.size());
  if (scope.owner != nullptr && scope.owner->op == Op::While)
    std::fill(is_fixed.begin() + std::ssize(scope.owner->shapes), is_fixed.end(), true);
  const std::vector<bool> is_invariant =
      find_invariants(graph, {is_fixed, trips, [](const ir::Node& /*node*/) { return true; }});
  const std::optional<double> state_run = state_run_length(scope, cutting);
  double once = 0;
  double step = kStepStart;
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
        cost += node_cost(*node, stride, cutting, state_run);
    }
    (is_invariant[node->first_value_id] ? once : step) += cost;
  }
  return once + trips * std::max(step, latency_of(graph, is_invariant));
}

// Whole cache lines move, however little of each a piece has.
double moved_bytes(ir::Value array, int64_t stride, const Cutting& cutting) {
  const auto bytes = static_cast<double>(array.shape().bytes());
  const std::optional<double> run = run_length(array, stride, cutting);
  return run ? bytes * std::max(8 * kLineBytes / (*run * bit_width(array.type())), 1.0) : bytes;
}

// Results are copied into place. An operand is too, unless the members lie along its first axis.
double copied_bytes(const Demands& demands, const Cutting& cutting) {
  const Scope& scope = demands.scope();
  double bytes = 0;
  for (const ir::Value result : demands.loop().results()) {
    if (const int64_t stride = scope.strides[result.id()][0]; stride != 0)
      bytes += moved_bytes(result, stride, cutting);
  }
  for (const ir::Value operand :
       std::span(scope.graph->parameters).subspan(demands.loop().shapes.size())) {
    const Dims& strides = scope.strides[operand.id()];
    if (!strides.empty() && run_length(operand, strides[0], cutting))
      bytes += moved_bytes(operand, strides[0], cutting);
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
    const double copies = kCopyPerByte * copied_bytes(demands, cutting);
    if (pieces < 2 || pieces * piece + copies > kMostOverhead * whole) continue;
    best = cutting;
    best_pieces = pieces;
  }
  const bool has_long_steps = whole > kLongStep * trips_of(demands.loop());
  return best_pieces < kFewPieces && has_long_steps ? std::nullopt : best;
}

}  // namespace nybble::opt
