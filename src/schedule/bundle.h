// Runs of tiny tasks, which take less time than starting them does. Each becomes one kernel.
#pragma once

#include <span>

#include "schedule/schedule.h"

namespace nybble::schedule {

struct Bundle {
  std::span<const ScheduledTask> tasks;
  ir::Values inputs;   // Without constants.
  ir::Values outputs;  // Those that are read later.
};

// The one that starts with the first of these tasks, if any.
std::optional<Bundle> find_bundle(std::span<const ScheduledTask> tasks);

}  // namespace nybble::schedule
