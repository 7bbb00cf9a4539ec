#include "runtime/plan/footprint.h"

#include <algorithm>

#include "ir/devices.h"
#include "ir/routine.h"

namespace nybble::runtime {
namespace {

using ir::Op;

constexpr int kLeastTranscendentalCost = 14;

int64_t total_bytes(const ir::Values& values) {
  int64_t bytes = 0;
  for (const ir::Value value : values) bytes += value.shape().bytes();
  return bytes;
}

void count_arithmetic(const ir::Graph& graph, double times, Footprint& footprint) {
  for (const auto& node : graph.nodes) {
    double region_times = times;
    if (node->kind() == ir::OpKind::Elementwise) {
      const int cost = info(node->op).cost;
      (cost >= kLeastTranscendentalCost ? footprint.transcendentals : footprint.flops) +=
          cost == 0 ? 0 : times * static_cast<double>(node->shape().count());
    } else if (node->kind() == ir::OpKind::Nest) {
      region_times *= static_cast<double>(
          node->operands[node->op == Op::Scatter ? node->shapes.size() : 0].count());
      if (node->op == Op::SumProducts) footprint.flops += 2 * region_times;
    } else if (node->op == Op::Routine) {
      footprint.flops += times * node->attrs<ir::RoutineAttrs>().routine->flops();
    } else if (const auto* call = node->attributes.find<ir::PerDeviceAttrs>()) {
      count_arithmetic(*call->body, times * static_cast<double>(call->partitions), footprint);
    }
    for (const ir::Region& region : node->regions)
      count_arithmetic(*region, region_times, footprint);
  }
}

// The scratch of one thread.
int64_t tile_bytes(const passes::ScheduledTask& task) {
  int64_t bytes = task.stages.empty() ? 0 : -total_bytes(task.outputs);
  for (const passes::ScheduledTask& stage : task.stages) bytes += total_bytes(stage.outputs);
  return bytes / task.rows * task.tile_rows;
}

// The input whose memory an output takes, if the plan owns it.
bool reuses_input(const passes::ScheduledTask& task, size_t output, std::vector<int64_t>& owned) {
  const ir::Values updated = task.updated();
  for (size_t i = 0; i < task.inputs.size(); ++i) {
    const ir::Value input = task.inputs[i];
    const bool fits = updated.empty()
                          ? (task.is_alias() && i == output) ||
                                (task.fusion && task.fusion->may_replace(static_cast<int>(i),
                                                                         static_cast<int>(output)))
                          : input == updated[output];
    if (!fits || !task.consumes[i] || owned[input.id()] == 0) continue;
    std::swap(owned[input.id()], owned[task.outputs[output].id()]);
    return true;
  }
  return false;
}

// How many times over a task's regions run at once.
int64_t copies_of(const passes::Task& task) {
  const auto* call = task.node->attributes.find<ir::PerDeviceAttrs>();
  return call != nullptr ? call->partitions : 1;
}

// Bytes, beyond those that a schedule was given.
struct Usage {
  int64_t peak = 0;
  int64_t live = 0;  // In the end, those of its results.
  double accessed = 0;
};

Usage replay(const passes::Schedule& schedule, size_t owned_parameters) {
  std::vector<int64_t> owned(schedule.graph->value_count);
  for (size_t i = 0; i < owned_parameters; ++i) {
    owned[schedule.graph->parameters[i].id()] = schedule.graph->parameters[i].shape().bytes();
  }
  Usage usage;
  auto& [peak, live, accessed] = usage;
  for (const passes::ScheduledTask& task : schedule.tasks) {
    const bool shares =
        task.kind == passes::Task::Window || task.is_alias() || task.node->op == Op::Collective;
    const int64_t before = live;
    for (size_t i = 0; i < task.outputs.size(); ++i) {
      if (!reuses_input(task, i, owned) && !shares)
        live += owned[task.outputs[i].id()] = task.outputs[i].shape().bytes();
    }
    peak = std::max(peak, live + tile_bytes(task));
    const bool loops = task.node->op == Op::While;
    for (const passes::Schedule& region : task.regions) {
      const Usage inner = replay(region, loops ? task.outputs.size() : 0);
      peak = std::max(peak, (loops ? live : before) + copies_of(task) * inner.peak);
      accessed += static_cast<double>(copies_of(task)) * inner.accessed;
    }
    if (!shares && task.regions.empty())
      accessed += static_cast<double>(total_bytes(task.inputs) + total_bytes(task.outputs));
    // A window keeps the whole of its array alive.
    if (task.kind == passes::Task::Window && task.consumes[0])
      std::swap(owned[task.inputs[0].id()], owned[task.outputs[0].id()]);
    for (const ir::Value value : task.released) live -= owned[value.id()];
  }
  return usage;
}

}  // namespace

Footprint measure_footprint(const passes::Schedule& schedule) {
  const Usage usage = replay(schedule, 0);
  Footprint footprint{total_bytes(schedule.graph->parameters), total_bytes(schedule.results)};
  footprint.temporary_bytes = usage.peak - std::min(usage.live, footprint.result_bytes);
  footprint.bytes_accessed = usage.accessed;
  count_arithmetic(*schedule.graph, 1, footprint);
  return footprint;
}

}  // namespace nybble::runtime
