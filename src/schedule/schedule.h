#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/settings.h"
#include "kernel/nest/planned_fusion.h"
#include "schedule/task.h"

namespace nybble::schedule {

struct Schedule;

struct ScheduledTask : Task {
  std::optional<kernel::PlannedFusion> fusion;
  // A Case's branches, or a per-device body. For a While: its condition, and then a step that runs
  // the body and gives the next value of the condition as one more result.
  std::vector<Schedule> regions;
  // A Tiled task's members. Their work divides into equal rows, which run a tile at a time.
  std::vector<ScheduledTask> stages;
  int64_t rows = 1;
  int64_t tile_rows = 1;
  // Tasks that are joined by this form a group, which runs side by side. Its last task releases
  // the arrays of all.
  bool is_beside_next = false;
  // For each input, whether this is its group's only use of it and nothing reads it later.
  std::vector<bool> consumes;
  ir::Values released;  // The arrays that are dead after it.

  // Whether an output may be written over an input that the task consumes.
  bool may_replace(size_t input, size_t output) const;
};

// A graph as a sequence of tasks, with the lifetime of every array: the memory plan.
struct Schedule {
  ir::Region graph;
  std::vector<ScheduledTask> tasks;
  ir::Values results;  // Without their reshapes.
};

Schedule make_schedule(const ir::Region& graph, const Settings& settings);

// One line, such as "kernel reduce".
std::string name_of(const Task& task);
std::string to_string(const Schedule& schedule);

}  // namespace nybble::schedule
