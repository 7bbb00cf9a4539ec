#include "schedule/recompute.h"

#include <algorithm>

#include "ir/match.h"
#include "kernel/nest/fusion.h"

namespace nybble::schedule {
namespace {

using ir::Op;

constexpr int kMaxCheapCost = 8;
constexpr int kCostCeiling = 1 << 20;
constexpr size_t kMaxReads = 8;

struct Read {
  ir::Value array;
  int64_t count;
};
using Reads = std::vector<Read>;

// Two slices of one array are taken to overlap.
void note(Read read, const ir::Node& reader, Reads& reads) {
  if (reader.kind() == ir::OpKind::Movement)
    read.count = std::min(read.count, reader.shape().count());
  const auto known = std::ranges::find(reads, read.array, &Read::array);
  if (known != reads.end()) {
    known->count = std::max(known->count, read.count);
  } else if (reads.size() < kMaxReads) {
    reads.push_back(read);
  }
}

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
  std::vector<Reads> reads(graph.value_count);
  for (const auto& node : graph.nodes) {
    if (!is_fusible(*node)) continue;
    Recomputation& total = estimates[node->first_value_id] = {element_cost(*node)};
    Reads& own = reads[node->first_value_id];
    for (auto each = node->operands.begin(); each != node->operands.end(); ++each) {
      const ir::Value operand = ir::strip_reshapes(*each);
      const bool is_repeated = each != node->operands.begin() && each[-1] == *each;
      if (kernel::is_immediate(operand) || is_repeated) continue;
      // What is dear and shared will be stored in any case.
      const Recomputation& from = estimates[operand.id()];
      if (is_fusible(*operand.node) && (from.is_cheap || users[operand.id()] == 1)) {
        total.cost = std::min(total.cost + from.cost, kCostCeiling);
        total.depth = std::max(total.depth, from.depth + 1);
        for (const Read& read : reads[operand.id()]) note(read, *node, own);
      } else {
        note({operand, operand.count()}, *node, own);
      }
    }
    for (const auto& [array, count] : own) total.bytes += count * bit_width(array.type()) / 8;
    const int64_t bytes = node->shape().bytes();
    total.is_cheap =
        total.cost <= kMaxCheapCost && own.size() < kMaxReads && total.bytes <= bytes + bytes / 2;
  }
  return estimates;
}

}  // namespace nybble::schedule
