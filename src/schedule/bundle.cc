#include "schedule/bundle.h"

#include <algorithm>
#include <unordered_set>

namespace nybble::schedule {
namespace {

constexpr size_t kLeastTasks = 8;
// LLVM's time grows faster than the kernel.
constexpr size_t kMostTasks = 128;
constexpr double kMostTaskNs = 1000;
constexpr double kMostRoutineFlops = 20'000;
constexpr int64_t kMostOutputBytes = 2048;

bool is_tiny(const ScheduledTask& task) {
  const auto is_plain = [](ir::Value x) { return x.count() > 0 && !is_complex(x.type()); };
  const auto is_packed_array = [](ir::Value x) { return is_packed(x.type()); };
  if (task.is_beside_next || task.node->has_effects ||
      total_bytes(task.outputs) > kMostOutputBytes || !std::ranges::all_of(task.inputs, is_plain) ||
      !std::ranges::all_of(task.outputs, is_plain) ||
      std::ranges::any_of(task.outputs, is_packed_array)) {
    return false;
  }
  if (task.fusion) return task.fusion->native_ns() <= kMostTaskNs;
  if (task.kind == Task::Node && task.node->op == ir::Op::Routine)
    return task.node->attrs<ir::RoutineAttrs>().routine->flops() <= kMostRoutineFlops;
  return task.kind == Task::Window || task.is_alias();
}

}  // namespace

std::optional<Bundle> find_bundle(std::span<const ScheduledTask> tasks) {
  tasks = tasks.first(std::min(tasks.size(), kMostTasks));
  Bundle bundle{{tasks.begin(), std::ranges::find_if_not(tasks, is_tiny)}};
  if (bundle.tasks.size() < kLeastTasks) return std::nullopt;
  std::unordered_set<int> known;
  for (const ScheduledTask& task : bundle.tasks) {
    for (const ir::Value input : task.inputs) {
      if (input.op() != ir::Op::Constant && known.insert(input.id()).second)
        bundle.inputs.push_back(input);
    }
    for (const ir::Value output : task.outputs) {
      known.insert(output.id());
      bundle.outputs.push_back(output);
    }
    for (const ir::Value dead : task.released) std::erase(bundle.outputs, dead);
  }
  return bundle;
}

}  // namespace nybble::schedule
