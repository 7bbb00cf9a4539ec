#include "opt/dots/bands.h"

#include <unordered_set>

namespace nybble::opt::dots {

bool may_be_banded(ir::Value array) {
  using ir::Op;
  constexpr size_t kMostVisits = 256;
  constexpr int64_t kFewNumbers = 8;
  ir::Values pending = {array};
  std::unordered_set<const ir::Node*> seen;
  bool has_indices = false;
  bool makes_zeros = false;
  while (!pending.empty()) {
    const ir::Value value = pending.back();
    pending.pop_back();
    const Op op = value.op();
    if (value.count() <= kFewNumbers || !seen.insert(value.node).second) continue;
    const bool passes_on = value.node->kind() == ir::OpKind::Elementwise || op == Op::Reshape ||
                           op == Op::View || op == Op::Reduce;
    if (seen.size() > kMostVisits || (!passes_on && op != Op::Iota)) return false;
    has_indices |= op == Op::Iota;
    makes_zeros |= op == Op::Maximum || value.type() == ElementType::Bool;
    pending.insert(pending.end(), value.node->operands.begin(), value.node->operands.end());
  }
  return has_indices && makes_zeros;
}

}  // namespace nybble::opt::dots
