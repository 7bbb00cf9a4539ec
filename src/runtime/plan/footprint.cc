#include "runtime/plan/footprint.h"

#include <algorithm>

#include "ir/devices.h"
#include "ir/routine.h"
#include "passes/trip_count.h"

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
                          ? (task.is_alias() && i == output) || task.may_replace(i, output)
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

// For each value, the bytes that a kernel reads of it: fewer than all if it is only sliced.
std::vector<int64_t> bytes_read(const ir::Graph& graph) {
  std::vector<int64_t> read(graph.value_count);
  for (const auto& node : graph.nodes) {
    const bool selects = node->op == Op::View || node->op == Op::Gather;
    for (size_t i = 0; i < node->operands.size(); ++i) {
      const ir::Value x = node->operands[i];
      const int64_t whole = x.shape().bytes();
      const int64_t wanted = selects && i == 0 ? std::min(node->shape().bytes(), whole) : whole;
      read[x.id()] += std::min(wanted, whole - read[x.id()]);
    }
  }
  return read;
}

// Loops of unknown length count once.
double guess_seconds(const passes::ScheduledTask& task) {
  constexpr double kFlopsPerSecond = 2e11;
  constexpr double kBytesPerSecond = 4e10;
  const ir::Node& node = *task.node;
  if (task.fusion) return task.fusion->native_ns() * 1e-9;
  double seconds = 0;
  for (const passes::ScheduledTask& stage : task.stages) seconds += guess_seconds(stage);
  for (const passes::Schedule& region : task.regions) {
    for (const passes::ScheduledTask& inner : region.tasks) seconds += guess_seconds(inner);
  }
  if (task.stages.empty() && node.op == Op::Routine) {
    seconds = node.attrs<ir::RoutineAttrs>().routine->flops() / kFlopsPerSecond +
              static_cast<double>(total_bytes(task.inputs)) / kBytesPerSecond;
  }
  const int64_t times =
      node.op == Op::While ? passes::trip_count(node).value_or(1) : copies_of(task);
  return seconds * static_cast<double>(times);
}

// Bytes, beyond those that a schedule was given.
struct Usage {
  int64_t peak = 0;
  int64_t sure_peak = 0;  // Whichever branches are taken.
  int64_t live = 0;       // In the end, those of its results.
  double accessed = 0;
};

Usage replay(const passes::Schedule& schedule, size_t owned_parameters) {
  std::vector<int64_t> owned(schedule.graph->value_count);
  for (size_t i = 0; i < owned_parameters; ++i) {
    owned[schedule.graph->parameters[i].id()] = schedule.graph->parameters[i].shape().bytes();
  }
  const std::vector<int64_t> read = bytes_read(*schedule.graph);
  Usage usage;
  auto& [peak, sure_peak, live, accessed] = usage;
  for (const passes::ScheduledTask& task : schedule.tasks) {
    const bool shares =
        task.kind == passes::Task::Window || task.is_alias() || task.node->op == Op::Collective;
    const int64_t before = live;
    for (size_t i = 0; i < task.outputs.size(); ++i) {
      if (!reuses_input(task, i, owned) && !shares)
        live += owned[task.outputs[i].id()] = task.outputs[i].shape().bytes();
    }
    sure_peak = std::max(sure_peak, live + tile_bytes(task));
    peak = std::max(peak, sure_peak);
    const bool loops = task.node->op == Op::While;
    for (const passes::Schedule& region : task.regions) {
      const Usage inner = replay(region, loops ? task.outputs.size() : 0);
      const int64_t outside = loops ? live : before;
      peak = std::max(peak, outside + copies_of(task) * inner.peak);
      if (task.node->op != Op::Case) sure_peak = std::max(sure_peak, outside + inner.sure_peak);
      accessed += static_cast<double>(copies_of(task)) * inner.accessed;
    }
    if (!shares && task.regions.empty()) {
      for (const ir::Value x : task.inputs) accessed += static_cast<double>(read[x.id()]);
      accessed += static_cast<double>(total_bytes(task.outputs));
    }
    // A window keeps the whole of its array alive.
    if (task.kind == passes::Task::Window && task.consumes[0])
      std::swap(owned[task.inputs[0].id()], owned[task.outputs[0].id()]);
    for (const ir::Value value : task.released) live -= owned[value.id()];
  }
  return usage;
}

// No sum that replay() makes is larger.
double bytes_of_every_array(const passes::Schedule& schedule) {
  double bytes = 0;
  for (const auto& node : schedule.graph->nodes) {
    for (const Shape& shape : node->shapes) bytes += static_cast<double>(shape.bytes());
  }
  for (const ir::Value result : schedule.results) {
    bytes += static_cast<double>(result.shape().bytes());
  }
  for (const passes::ScheduledTask& task : schedule.tasks) {
    for (const ir::Value input : task.inputs) bytes += static_cast<double>(input.shape().bytes());
    for (const passes::Schedule& region : task.regions) {
      bytes += static_cast<double>(copies_of(task)) * bytes_of_every_array(region);
    }
  }
  return bytes;
}

}  // namespace

Footprint measure_footprint(const passes::Schedule& schedule) {
  require(bytes_of_every_array(schedule) <= 0x1p62,
          "the program's arrays together take more than 2^62 bytes");
  const Usage usage = replay(schedule, 0);
  Footprint footprint{total_bytes(schedule.graph->parameters), total_bytes(schedule.results)};
  footprint.temporary_bytes = usage.peak - std::min(usage.live, footprint.result_bytes);
  footprint.needed_bytes = usage.sure_peak;
  footprint.bytes_accessed = usage.accessed;
  for (const passes::ScheduledTask& task : schedule.tasks) footprint.seconds += guess_seconds(task);
  count_arithmetic(*schedule.graph, 1, footprint);
  return footprint;
}

}  // namespace nybble::runtime
