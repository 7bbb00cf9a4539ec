#pragma once

#include <atomic>

#include "base/timeline.h"
#include "schedule/schedule.h"

namespace nybble::runtime {

// How profilers show a task. It is worked out when the first of them asks.
class TaskLabel {
 public:
  enum class Place : uint8_t { Alone, InChain, InJoinedKernel };

  explicit TaskLabel(const schedule::ScheduledTask& task, Place place = Place::Alone)
      : task_(task), place_(place) {}
  TaskLabel(const TaskLabel& other) : TaskLabel(other.task_, other.place_) {}

  const Label* get() const;

 private:
  const schedule::ScheduledTask& task_;
  Place place_;
  mutable std::atomic<const Label*> label_ = nullptr;
};

}  // namespace nybble::runtime
