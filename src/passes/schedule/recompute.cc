#include "passes/schedule/recompute.h"

#include <algorithm>

#include "ir/match.h"
#include "kernel/nest/fusion.h"

namespace nybble::passes {
namespace {

using ir::Op;

constexpr int kMaxCheapCost = 8;
constexpr int kCostCeiling = 1 << 20;

}  // namespace

bool is_fusible(const ir::Node& node) {
  return node.kind() == ir::OpKind::Elementwise || node.kind() == ir::OpKind::Movement ||
         node.op == Op::Iota || kernel::is_unrolled_reduction(node);
}

int element_cost(const ir::Node& node) {
  if (node.op == Op::View || node.op == Op::Iota) return 0;
  if (node.kind() == ir::OpKind::Elementwise) return info(node.op).cost;
  if (node.kind() == ir::OpKind::Nest) return 4;
  return 2 * static_cast<int>(node.operands.size()) - 1;
}

std::vector<Recomputation> estimate_recomputation(const ir::Graph& graph) {
  std::vector<int> users(graph.value_count);
  for (const auto& node : graph.nodes) {
    if (node->op == Op::Reshape) continue;
    for (const ir::Value operand : node->operands) ++users[ir::strip_reshapes(operand).id()];
  }
  for (const ir::Value result : graph.results) ++users[ir::strip_reshapes(result).id()];

  std::vector<Recomputation> estimates(graph.value_count);
  for (const auto& node : graph.nodes) {
    if (!is_fusible(*node)) continue;
    Recomputation total{element_cost(*node)};
    const int64_t bytes = node->shape().bytes();
    for (auto each = node->operands.begin(); each != node->operands.end(); ++each) {
      const ir::Value operand = ir::strip_reshapes(*each);
      if (kernel::is_immediate(operand) || (each != node->operands.begin() && each[-1] == *each))
        continue;
      // What is dear and shared will be stored in any case.
      const Recomputation& from = estimates[operand.id()];
      const bool comes_along =
          is_fusible(*operand.node) && (from.is_cheap || users[operand.id()] == 1);
      if (comes_along) total.cost = std::min(total.cost + from.cost, kCostCeiling);
      const int64_t read = comes_along ? from.bytes : operand.shape().bytes();
      const bool selects = node->op == Op::View || node->op == Op::Gather;
      total.bytes +=
          selects && operand.count() > node->shape().count() ? std::min(read, bytes) : read;
    }
    total.bytes = std::min(total.bytes, 16 * bytes);
    total.is_cheap = total.cost <= kMaxCheapCost && total.bytes <= bytes + bytes / 2;
    estimates[node->first_value_id] = total;
  }
  return estimates;
}

}  // namespace nybble::passes
