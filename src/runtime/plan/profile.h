// The time of every task that the process runs, as a table and as a trace that Perfetto opens.
#pragma once

#include <chrono>
#include <string>

#include "schedule/schedule.h"

namespace nybble::runtime {

// Writes profile.txt and trace.json to the folder when the process exits. The first call counts.
void start_profile(const std::string& folder);

// Records the time from its construction to its destruction.
class ProfiledSpan {
 public:
  explicit ProfiledSpan(const schedule::ScheduledTask& task);
  // For work that is not a task.
  explicit ProfiledSpan(std::string name);
  ~ProfiledSpan();
  ProfiledSpan(const ProfiledSpan&) = delete;
  ProfiledSpan& operator=(const ProfiledSpan&) = delete;

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point created_ = Clock::now();
  std::string name_;
  std::string source_;
  ProfiledSpan* parent_;
  Clock::duration in_children_{};
  Clock::time_point start_;
};

}  // namespace nybble::runtime
