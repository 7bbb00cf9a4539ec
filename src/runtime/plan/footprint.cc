#include "runtime/plan/footprint.h"

#include <algorithm>

namespace nybble::runtime {
namespace {

using ir::Op;

// The input whose memory an output takes, if the plan owns it.
bool reuses_input(const schedule::ScheduledTask& task, size_t output, std::vector<int64_t>& owned) {
  const ir::Values updated = task.updated();
  for (size_t i = 0; i < task.inputs.size(); ++i) {
    const ir::Value input = task.inputs[i];
    const bool fits = updated.empty()
                          ? (task.is_alias() && i == output) || task.may_replace(i, output)
                          : input == updated[output];
    if (!fits || !task.consumes[i] || owned[input.id()] == 0) continue;
    std::swap(owned[input.id()], owned[task.outputs[output].id()]);
    return true;
  }
  return false;
}

// Bytes, beyond those that a schedule was given.
struct Usage {
  int64_t peak = 0;
  int64_t sure_peak = 0;  // Whichever branches are taken.
  int64_t live = 0;       // In the end, those of its results.
};

Usage replay(const schedule::Schedule& schedule, size_t owned_parameters, int threads) {
  std::vector<int64_t> owned(schedule.graph->value_count);
  for (size_t i = 0; i < owned_parameters; ++i) {
    owned[schedule.graph->parameters[i].id()] = schedule.graph->parameters[i].shape().bytes();
  }
  Usage usage;
  auto& [peak, sure_peak, live] = usage;
  int64_t beside = 0;  // The working memory of the group's tasks so far.
  for (const schedule::ScheduledTask& task : schedule.tasks) {
    const int64_t before = live;
    for (size_t i = 0; i < task.outputs.size(); ++i) {
      if (!reuses_input(task, i, owned) && !task.shares_memory())
        live += owned[task.outputs[i].id()] = task.outputs[i].shape().bytes();
    }
    sure_peak = std::max(sure_peak, live + task.tiling.scratch_bytes);
    int64_t task_peak = live + task.tiling.scratch_bytes;
    const bool loops = task.node->op == Op::While;
    for (const schedule::Schedule& region : task.regions) {
      const Usage inner = replay(region, loops ? task.outputs.size() : 0, threads);
      const bool is_cut = task.node->op == Op::Pieces;
      const int64_t outside = loops || is_cut ? live : before;
      const int64_t at_once = is_cut ? std::min<int64_t>(task.copies(), threads) : task.copies();
      task_peak = std::max(task_peak, outside + at_once * inner.peak);
      if (task.node->op != Op::Case) sure_peak = std::max(sure_peak, outside + inner.sure_peak);
    }
    peak = std::max(peak, beside + task_peak);
    beside = task.is_beside_next ? beside + task_peak - live : 0;
    // A window keeps the whole of its array alive.
    if (task.kind == schedule::Task::Window && task.consumes[0])
      std::swap(owned[task.inputs[0].id()], owned[task.outputs[0].id()]);
    for (const ir::Value value : task.released) live -= owned[value.id()];
  }
  return usage;
}

// No sum that replay() makes is larger.
double bytes_of_every_array(const schedule::Schedule& schedule) {
  double bytes = 0;
  for (const auto& node : schedule.graph->nodes) {
    for (const Shape& shape : node->shapes) bytes += static_cast<double>(shape.bytes());
  }
  for (const ir::Value result : schedule.results) {
    bytes += static_cast<double>(result.shape().bytes());
  }
  for (const schedule::ScheduledTask& task : schedule.tasks) {
    for (const ir::Value input : task.inputs) bytes += static_cast<double>(input.shape().bytes());
    for (const schedule::Schedule& region : task.regions) {
      bytes += static_cast<double>(task.copies()) * bytes_of_every_array(region);
    }
  }
  return bytes;
}

}  // namespace

Footprint measure_footprint(const schedule::Schedule& schedule, int threads) {
  require(bytes_of_every_array(schedule) <= 0x1p62,
          "the program's arrays together take more than 2^62 bytes");
  const Usage usage = replay(schedule, 0, threads);
  Footprint footprint{total_bytes(schedule.graph->parameters), total_bytes(schedule.results)};
  footprint.temporary_bytes = usage.peak - std::min(usage.live, footprint.result_bytes);
  footprint.needed_bytes = usage.sure_peak;
  return footprint;
}

}  // namespace nybble::runtime
