#include "passes/schedule/task.h"

namespace nybble::passes {

ir::Values Task::updated() const {
  const auto count = static_cast<int64_t>(outputs.size());
  if (node->op == ir::Op::Scatter) return {inputs.end() - count, inputs.end()};
  if (node->op == ir::Op::While) return {inputs.begin(), inputs.begin() + count};
  return {};
}

}  // namespace nybble::passes
