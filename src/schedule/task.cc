#include "schedule/task.h"

#include "ir/devices.h"
#include "ir/pieces.h"

namespace nybble::schedule {

ir::Values Task::updated() const {
  const auto count = static_cast<int64_t>(outputs.size());
  if (node->op == ir::Op::Scatter) return {inputs.end() - count, inputs.end()};
  if (node->op == ir::Op::While) return {inputs.begin(), inputs.begin() + count};
  return {};
}

int64_t Task::copies() const {
  if (const auto* cut = node->attributes.find<ir::PiecesAttrs>()) return cut->pieces();
  const auto* call = node->attributes.find<ir::PerDeviceAttrs>();
  return call != nullptr ? call->partitions : 1;
}

}  // namespace nybble::schedule
