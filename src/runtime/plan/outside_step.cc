#include "runtime/plan/outside_step.h"

#include <cstring>

namespace nybble::runtime {

OutsideStep::OutsideStep(const schedule::JoinedKernel::OutsideTask& outside,
                         const Settings& settings)
    : outside_(outside), label_(*outside.task) {
  const schedule::ScheduledTask& task = *outside.task;
  if (task.kind == schedule::Task::Node && task.node->op == ir::Op::Routine &&
      !settings.watches_tasks) {
    routine_ = task.node->attrs<ir::RoutineAttrs>().routine.get();
    return;
  }
  Slots slots;
  for (const ir::Value input : task.inputs) {
    slots.inputs.push_back({static_cast<int>(bytes_.size()), false});
    bytes_.push_back(input.shape().bytes());
  }
  for (const ir::Value output : task.outputs) {
    slots.outputs.push_back(static_cast<int>(bytes_.size()));
    bytes_.push_back(output.shape().bytes());
  }
  step_ = make_step(task, std::move(slots), settings);
}

void OutsideStep::run(const std::byte* scratch, const Context& context) const {
  const auto* addresses = reinterpret_cast<std::byte* const*>(scratch + outside_.addresses);
  const size_t inputs = outside_.task->inputs.size();
  if (routine_ != nullptr) {
    std::optional<Span> span;
    if (Recording::is_any_on()) span.emplace(label_.get());
    return routine_->run(
        {{addresses, inputs}, {addresses + inputs, outside_.task->outputs.size()}, context.pool});
  }
  Frame frame(bytes_.size());
  const bool outlives_call = outside_.task->node->op == ir::Op::HostTransfer;
  for (size_t i = 0; i < inputs; ++i) {
    frame[i] = outlives_call ? Memory::copy_of(addresses[i], bytes_[i])
                             : Memory::unowned(addresses[i], bytes_[i]);
  }
  step_->perform(frame, context);
  for (size_t i = inputs; i < frame.size(); ++i)
    std::memcpy(addresses[i], frame[i].data(), bytes_[i]);
}

}  // namespace nybble::runtime
