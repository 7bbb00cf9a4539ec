#include "runtime/plan/task_label.h"

#include "runtime/plan/cost.h"

namespace nybble::runtime {

const Label* TaskLabel::get() const {
  if (const Label* known = label_.load(std::memory_order_acquire)) return known;
  Label label{schedule::name_of(task_), task_.node->location ? *task_.node->location : ""};
  if (!task_.outputs.empty()) label.name += " " + to_string(task_.outputs[0].shape());
  if (place_ == Place::InChain) label.name += " in a chain";
  if (place_ == Place::InJoinedKernel) {
    label.name += " in a joined kernel";
    label.is_estimated = true;
  } else {
    const Cost cost = estimate_own_cost(task_);
    label.flops = static_cast<int64_t>(cost.flops + cost.transcendentals);
    label.bytes = static_cast<int64_t>(cost.bytes_accessed);
  }
  return label_ = Label::of(std::move(label));
}

}  // namespace nybble::runtime
