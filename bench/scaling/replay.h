// Plays a trace on any number of cores, by the rules of base/worker_team.h.
#pragma once

#include "scaling/trace.h"

namespace nybble::scaling {

// In seconds.
struct HandOffs {
  double line = 0;  // For a cache line to pass from one core to another.
  double wake = 0;  // For a sleeping worker to start a task.
};

struct Model {
  int cores;
  double bytes_per_second;
  HandOffs hand_offs;
};

struct Prediction {
  double seconds = 0;
  double busy_seconds = 0;           // Of all threads, with no hand-offs and no wait for memory.
  double memory_seconds = 0;         // No number of cores is faster.
  std::vector<double> task_seconds;  // How the caller's time divides.
};

Prediction replay(const Trace& trace, const Model& model);

}  // namespace nybble::scaling
