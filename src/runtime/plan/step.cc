#include "runtime/plan/step.h"

#include "base/worker_team.h"
#include "runtime/launch.h"
#include "runtime/transfer.h"

namespace nybble::runtime {
namespace {

std::unique_ptr<Step> make_plain_step(const schedule::ScheduledTask& task, Slots slots,
                                      const Settings& settings) {
  try {
    if (task.fusion) return make_fusion_step(task, std::move(slots), settings);
    if (task.kind == schedule::Task::Tiled)
      return make_tiled_step(task, std::move(slots), settings);
    if (task.node->op == ir::Op::While) return make_while_step(task, std::move(slots), settings);
    if (task.node->op == ir::Op::Case) return make_case_step(task, std::move(slots), settings);
    if (task.node->op == ir::Op::Pieces) return make_pieces_step(task, std::move(slots), settings);
    if (task.node->op == ir::Op::Once) return make_once_step(task, std::move(slots), settings);
    if (task.node->op == ir::Op::PerDevice)
      return make_per_device_step(task, std::move(slots), settings);
    return make_array_step(task, std::move(slots));
  } catch (const Error& error) {
    if (!task.node->location || !task.regions.empty()) throw;
    fail(error.code(), "{} (at {})", error.what(), *task.node->location);
  }
}

class WatchedStep final : public Step {
 public:
  WatchedStep(const schedule::ScheduledTask& task, std::unique_ptr<Step> step)
      : Step({}), task_(task), step_(std::move(step)) {}

  void run(Frame& frame, const Context& context) const override {
    const auto perform = [&] { step_->perform(frame, context); };
    if (context.launch == nullptr || context.launch->watcher == nullptr) return perform();
    context.launch->watcher->watch(task_, perform);
  }

  void forecast(Forecast& forecast, double runs) const override { step_->forecast(forecast, runs); }

 private:
  const schedule::ScheduledTask& task_;
  std::unique_ptr<Step> step_;
};

}  // namespace

void Step::run_as_span(Frame& frame, const Context& context) const {
  const Span span(label_.value().get());
  run(frame, context);
}

std::unique_ptr<Step> make_step(const schedule::ScheduledTask& task, Slots slots,
                                const Settings& settings) {
  std::unique_ptr<Step> step = make_plain_step(task, std::move(slots), settings);
  step->label_as(task);
  if (!settings.watches_tasks) return step;
  return std::make_unique<WatchedStep>(task, std::move(step));
}

void run_lasting_tasks(int64_t count, const Context& context, FunctionRef<void(int64_t)> task) {
  // This may be the one thread that hears of Ctrl-C, while another runs an endless task.
  const auto listen = [&] { is_cancelled(context.launch); };
  const WhileWaiting listening(listen);
  context.pool.parallel_for(count, task);
}

Memory allocate_array(int64_t bytes) {
  Memory array = Memory::allocate(bytes);
  if (bytes > 0) array.data()[bytes - 1] = std::byte{0};
  return array;
}

Memory make_overwritable(Memory array, ThreadPool& pool) {
  return array.can_overwrite() ? std::move(array) : duplicate(array, pool);
}

Memory Output::obtain(Frame& frame) const {
  for (const int slot : replaceable) {
    if (frame[slot] && frame[slot].can_overwrite()) return std::move(frame[slot]);
  }
  return allocate_array(bytes);
}

std::vector<Output> plan_outputs(const schedule::ScheduledTask& task, const Slots& slots) {
  std::vector<Output> outputs;
  for (size_t output = 0; output < task.outputs.size(); ++output) {
    outputs.push_back({task.outputs[output].shape().bytes()});
    for (size_t input = 0; input < task.inputs.size(); ++input) {
      if (slots.inputs[input].consumed && task.may_replace(input, output)) {
        outputs.back().replaceable.push_back(slots.inputs[input].slot);
      }
    }
  }
  return outputs;
}

}  // namespace nybble::runtime
