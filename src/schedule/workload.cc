#include "schedule/workload.h"

#include <algorithm>

#include "ir/routine.h"
#include "ir/trip_count.h"

namespace nybble::schedule {
namespace {

using ir::Op;

// About the least that a kernel or a routine hands to another thread.
constexpr double kGrainNs = 4000;
constexpr double kFlopsPerNs = 50;
constexpr double kBytesPerNs = 20;
// A loop of unknown length is taken to be long: running it beside another costs microseconds if it
// is not.
constexpr double kUnknownTrips = 100;
constexpr double kLeastUnknownLoopNs = 30'000;

Workload divisible(double ns) { return {ns, std::min(ns, kGrainNs)}; }

Workload scaled(Workload load, double factor) {
  return {load.total_ns * factor, load.serial_ns * factor};
}

Workload operator+(Workload a, Workload b) {
  return {a.total_ns + b.total_ns, a.serial_ns + b.serial_ns};
}

Workload in_turn(const std::vector<ScheduledTask>& tasks) {
  Workload sum;
  for (const ScheduledTask& task : tasks) sum = sum + estimate_workload(task);
  return sum;
}

Workload of_fusion(const ScheduledTask& task) {
  const double ns = task.fusion->native_ns();
  const bool is_ordered = task.fusion->is_scatter() || task.node->op == Op::Cumulate;
  if (!is_ordered || ns <= 2 * kGrainNs) return divisible(ns);
  Workload sum;
  for (const kernel::FusedCode& part : task.fusion->generate()) {
    const double unit_ns = part.native_ns / static_cast<double>(std::max<int64_t>(part.units, 1));
    sum = sum + Workload{part.native_ns, std::max(unit_ns, divisible(part.native_ns).serial_ns)};
  }
  return sum;
}

Workload of_routine(const ScheduledTask& task) {
  double ns = task.node->attrs<ir::RoutineAttrs>().routine->flops() / kFlopsPerNs;
  for (const ir::Value x : task.inputs) ns += static_cast<double>(x.shape().bytes()) / kBytesPerNs;
  return divisible(ns);
}

Workload of_loop(const ScheduledTask& task) {
  const Workload step = in_turn(task.regions[1].tasks);
  if (const std::optional<int64_t> trips = ir::trip_count(*task.node))
    return scaled(step, static_cast<double>(*trips));
  return scaled(step, std::max(kUnknownTrips, kLeastUnknownLoopNs / std::max(step.total_ns, 0.1)));
}

}  // namespace

Workload estimate_workload(const ScheduledTask& task) {
  if (task.kind == Task::Tiled) return in_turn(task.stages);
  if (task.fusion) return of_fusion(task);
  if (task.node->op == Op::Routine) return of_routine(task);
  if (task.node->op == Op::While) return of_loop(task);
  Workload mean;
  for (const Schedule& region : task.regions)
    mean = mean + scaled(in_turn(region.tasks), 1 / static_cast<double>(task.regions.size()));
  mean.total_ns *= static_cast<double>(task.copies());
  return mean;
}

}  // namespace nybble::schedule
