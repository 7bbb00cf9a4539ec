#include "runtime/plan/plan.h"

#include "base/small_blocks.h"
#include "ir/match.h"
#include "runtime/launch.h"
#include "runtime/plan/joined_tasks.h"
#include "runtime/plan/side_by_side_step.h"

namespace nybble::runtime {
namespace {

constexpr int kNoSlot = -1;

}  // namespace

Plan::Plan(const schedule::Schedule& schedule, const Settings& settings, size_t first_invariant) {
  const ir::Graph& graph = *schedule.graph;
  std::vector<int> slots(graph.value_count, kNoSlot);
  std::vector<bool> is_used(graph.value_count);
  const auto slot_of = [&](ir::Value value) {
    int& slot = slots[value.id()];
    if (slot != kNoSlot) return slot;
    if (const Tensor* constant = ir::constant_of(value))
      constants_.emplace_back(slot_count_, constant->memory);
    return slot = slot_count_++;
  };
  const auto is_kept = [&](ir::Value value) {
    return value.op() == ir::Op::Constant ||
           (value.op() == ir::Op::Parameter && slot_of(value) >= first_invariant);
  };
  for (const ir::Value parameter : graph.parameters) slot_of(parameter);

  results_.inputs.resize(schedule.results.size());
  for (size_t i = schedule.results.size(); i-- > 0;) {
    const ir::Value result = schedule.results[i];
    results_.inputs[i] = {slot_of(result), !is_used[result.id()] && !is_kept(result)};
    is_used[result.id()] = true;
  }

  const auto slots_for = [&](const ir::Values& inputs, const ir::Values& outputs,
                             const std::vector<bool>& consumes) {
    Slots made;
    for (size_t i = 0; i < inputs.size(); ++i) {
      made.inputs.push_back({slot_of(inputs[i]), consumes[i] && !is_kept(inputs[i])});
      is_used[inputs[i].id()] = true;
    }
    for (const ir::Value output : outputs) made.outputs.push_back(slot_of(output));
    return made;
  };
  const auto step_of = [&](const schedule::ScheduledTask& task) {
    return make_step(task, slots_for(task.inputs, task.outputs, task.consumes), settings);
  };
  const bool may_bundle = settings.optimize && !settings.watches_tasks && settings.profile.empty();
  for (std::span rest(schedule.tasks); !rest.empty();) {
    Entry& entry = entries_.emplace_back();
    size_t count = 1;
    if (const auto bundle = may_bundle ? schedule::find_bundle(rest) : std::nullopt) {
      const std::vector<bool> keeps(bundle->inputs.size());
      entry.step = make_bundle_step(graph, *bundle,
                                    slots_for(bundle->inputs, bundle->outputs, keeps), settings);
      count = bundle->tasks.size();
    } else if (rest[0].is_beside_next) {
      while (rest[count - 1].is_beside_next) ++count;
      std::vector<std::unique_ptr<Step>> group;
      for (const schedule::ScheduledTask& task : rest.first(count)) group.push_back(step_of(task));
      entry.step = make_side_by_side_step(std::move(group));
    } else {
      entry.step = step_of(rest[0]);
    }
    for (const schedule::ScheduledTask& task : rest.first(count)) {
      for (const ir::Value value : task.released) {
        if (slots[value.id()] != kNoSlot && !is_kept(value))
          entry.released.push_back(slot_of(value));
      }
    }
    rest = rest.subspan(count);
  }

  for (const ir::Value parameter : graph.parameters) {
    if (!is_used[parameter.id()] && !is_kept(parameter))
      unused_parameters_.push_back(slot_of(parameter));
  }
}

Frame Plan::new_frame() const {
  Frame frame(slot_count_);
  for (const auto& [slot, memory] : constants_) frame[slot] = memory;
  return frame;
}

void Plan::run(Frame& frame, const Context& context) const {
  const SmallBlockReuse reuse;
  for (const int slot : unused_parameters_) frame[slot] = {};
  for (const Entry& entry : entries_) {
    throw_if_cancelled(context.launch);
    entry.step->perform(frame, context);
    for (const int slot : entry.released) frame[slot] = {};
  }
}

void Plan::forecast(Forecast& forecast, double runs) const {
  for (const Entry& entry : entries_) entry.step->forecast(forecast, runs);
}

}  // namespace nybble::runtime
