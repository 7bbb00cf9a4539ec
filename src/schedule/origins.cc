#include "schedule/origins.h"

namespace nybble::schedule {
namespace {

// For each value, the position of the parameter whose memory it keeps, or kernel::kNone.
std::vector<int> origins_in(const Schedule& schedule) {
  const ir::Graph& graph = *schedule.graph;
  std::vector<int> origins(graph.value_count, kernel::kNone);
  for (int i = 0; i < graph.parameters.size(); ++i) origins[graph.parameters[i].id()] = i;
  for (const ScheduledTask& task : schedule.tasks) {
    ir::Values kept = task.is_alias() ? task.inputs : task.updated();
    if (task.node->op == ir::Op::Case) {
      for (const int input : origins_of_case(task))
        kept.push_back(input == kernel::kNone ? ir::Value() : task.inputs[input]);
    }
    for (size_t i = 0; i < kept.size(); ++i) {
      if (kept[i]) origins[task.outputs[i].id()] = origins[kept[i].id()];
    }
  }
  return origins;
}

}  // namespace

std::vector<int> origins_of_case(const ScheduledTask& task) {
  std::vector<int> found(task.outputs.size(), kernel::kNone);
  std::vector<bool> is_taken(task.inputs.size());
  for (const Schedule& branch : task.regions) {
    const std::vector<int> origins = origins_in(branch);
    for (size_t i = 0; i < found.size(); ++i) {
      const int origin = origins[branch.results[i].id()];
      if (found[i] != kernel::kNone || origin == kernel::kNone || is_taken[origin + 1]) continue;
      found[i] = origin + 1;
      is_taken[origin + 1] = true;
    }
  }
  return found;
}

}  // namespace nybble::schedule
