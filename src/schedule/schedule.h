#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/settings.h"
#include "ir/routine.h"
#include "kernel/nest/planned_fusion.h"
#include "schedule/task.h"

namespace nybble::schedule {

struct Schedule;

// The work of every stage divides into equal rows. A thread takes a tile of them through all the
// stages. If there is only one tile, the threads share its routine instead.
struct Tiling {
  // An array that passes only between stages.
  struct Temporary {
    ir::Value array;
    ir::Value host;  // An output whose memory it borrows, if any. Otherwise it is in scratch.
    int64_t offset = 0;
    bool is_strip = false;  // It holds a strip, not a tile.
  };

  int64_t rows = 1;
  int64_t tiles = 1;
  // Products want tiles that may be larger than the cache, so consecutive kernels take strips.
  int64_t strip_rows = 1;
  std::vector<Temporary> temporaries;
  int64_t scratch_bytes = 0;  // Of one thread.
};

struct ScheduledTask : Task {
  std::optional<kernel::PlannedFusion> fusion;
  // A Case's branches, or the body of a piece or a device. For a While: its condition, and then a
  // step that runs the body and gives the next value of the condition as one more result.
  std::vector<Schedule> regions;
  // A Tiled task's members, and how they run.
  std::vector<ScheduledTask> stages;
  Tiling tiling;
  // For a stage that is a routine: how it divides, and the position of that among its cuts.
  ir::Cut cut;
  size_t cut_number = 0;
  // For a stage that is a kernel: the routine before it calls it, on each part of its result.
  bool is_epilogue = false;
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
std::string name_of(const ScheduledTask& task);
std::string to_string(const Schedule& schedule);

}  // namespace nybble::schedule
