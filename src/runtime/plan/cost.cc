#include "runtime/plan/cost.h"

#include <algorithm>
#include <map>

#include "ir/devices.h"
#include "ir/match.h"
#include "ir/pieces.h"
#include "ir/routine.h"
#include "ir/trip_count.h"

namespace nybble::runtime {
namespace {

using ir::Op;

constexpr int kLeastTranscendentalCost = 14;

void count_arithmetic(const ir::Graph& graph, double times, Cost& cost);

void count_arithmetic(const ir::Node& node, double times, Cost& cost) {
  double region_times = times;
  if (node.kind() == ir::OpKind::Elementwise) {
    const int each = info(node.op).cost;
    (each >= kLeastTranscendentalCost ? cost.transcendentals : cost.flops) +=
        each == 0 ? 0 : times * static_cast<double>(node.shape().count());
  } else if (node.kind() == ir::OpKind::Nest) {
    region_times *= static_cast<double>(ir::nest_points(node));
    if (node.op == Op::SumProducts) cost.flops += 2 * region_times;
  } else if (const auto* cut = node.attributes.find<ir::PiecesAttrs>()) {
    region_times *= static_cast<double>(cut->members) / static_cast<double>(cut->piece_members);
  } else if (node.op == Op::Routine) {
    cost.flops += times * node.attrs<ir::RoutineAttrs>().routine->flops();
  } else if (const auto* call = node.attributes.find<ir::PerDeviceAttrs>()) {
    count_arithmetic(*call->body, times * static_cast<double>(call->partitions), cost);
  }
  for (const ir::Region& region : node.regions) count_arithmetic(*region, region_times, cost);
}

void count_arithmetic(const ir::Graph& graph, double times, Cost& cost) {
  for (const auto& node : graph.nodes) count_arithmetic(*node, times, cost);
}

double bytes_of(ir::Value x) { return static_cast<double>(x.shape().bytes()); }

// Of one of its operands. A broadcast reads its elements several times.
double bytes_read(const ir::Node& node, size_t operand) {
  const double whole = bytes_of(node.operands[operand]);
  if (const auto* call = node.attributes.find<ir::RoutineAttrs>())
    return std::min(whole, call->routine->bytes_read(operand));
  const bool selects = (node.op == Op::View || node.op == Op::Gather) && operand == 0;
  return selects ? static_cast<double>(node.shape().bytes()) : whole;
}

// For each value, the bytes that a kernel reads of it: fewer than all if it is only sliced.
std::vector<double> bytes_read(const ir::Graph& graph) {
  std::vector<double> read(graph.value_count);
  for (const auto& node : graph.nodes) {
    for (size_t i = 0; i < node->operands.size(); ++i) {
      const ir::Value x = node->operands[i];
      read[x.id()] = std::min(read[x.id()] + bytes_read(*node, i), bytes_of(x));
    }
  }
  return read;
}

// Loops of unknown length count once.
double guess_seconds(const schedule::ScheduledTask& task) {
  constexpr double kFlopsPerSecond = 2e11;
  constexpr double kBytesPerSecond = 4e10;
  const ir::Node& node = *task.node;
  if (task.fusion) return task.fusion->native_ns() * 1e-9;
  double seconds = 0;
  for (const schedule::ScheduledTask& stage : task.stages) seconds += guess_seconds(stage);
  for (const schedule::Schedule& region : task.regions) {
    for (const schedule::ScheduledTask& inner : region.tasks) seconds += guess_seconds(inner);
  }
  if (task.stages.empty() && node.op == Op::Routine) {
    seconds = node.attrs<ir::RoutineAttrs>().routine->flops() / kFlopsPerSecond;
    for (size_t i = 0; i < node.operands.size(); ++i)
      seconds += bytes_read(node, i) / kBytesPerSecond;
  }
  const int64_t times = node.op == Op::While ? ir::trip_count(node).value_or(1) : task.copies();
  return seconds * static_cast<double>(times);
}

double bytes_accessed(const schedule::Schedule& schedule) {
  const std::vector<double> read = bytes_read(*schedule.graph);
  double bytes = 0;
  for (const schedule::ScheduledTask& task : schedule.tasks) {
    for (const schedule::Schedule& region : task.regions) {
      bytes += static_cast<double>(task.copies()) * bytes_accessed(region);
    }
    if (task.shares_memory() || !task.regions.empty()) continue;
    for (const ir::Value x : task.inputs) bytes += read[x.id()];
    bytes += static_cast<double>(total_bytes(task.outputs));
  }
  return bytes;
}

}  // namespace

Cost estimate_own_cost(const schedule::ScheduledTask& task) {
  Cost cost;
  if (task.shares_memory() || !task.regions.empty()) return cost;
  // From the outputs back to the inputs: each value, and the part of it that is used.
  std::map<int, std::pair<ir::Value, double>, std::greater<>> due;
  const auto use = [&](ir::Value x, double part) {
    double& used = due.try_emplace(x.id(), x, 0).first->second.second;
    used = std::min(used + part, 1.0);
  };
  for (const ir::Value output : task.outputs) use(output, 1);
  for (const ir::Node* last = nullptr; !due.empty();) {
    const auto [x, part] = due.extract(due.begin()).mapped();
    const ir::Node& node = *x.node;
    const bool is_input = std::ranges::count(task.inputs, x) > 0;
    if (is_input || std::ranges::count(task.outputs, x) > 0) {
      // A scatter writes only where its updates go.
      const ir::Value moved =
          !is_input && node.op == Op::Scatter ? node.operands[node.shapes.size()] : x;
      cost.bytes_accessed += part * bytes_of(moved);
    }
    if (is_input || std::exchange(last, &node) == &node) continue;
    count_arithmetic(node, part, cost);
    for (size_t i = node.op == Op::Scatter ? node.shapes.size() : 0; i < node.operands.size();
         ++i) {
      use(node.operands[i], part * bytes_read(node, i) / std::max(bytes_of(node.operands[i]), 1.0));
    }
  }
  return cost;
}

Cost estimate_cost(const schedule::Schedule& schedule) {
  Cost cost{.bytes_accessed = bytes_accessed(schedule)};
  for (const schedule::ScheduledTask& task : schedule.tasks) cost.seconds += guess_seconds(task);
  count_arithmetic(*schedule.graph, 1, cost);
  return cost;
}

}  // namespace nybble::runtime
