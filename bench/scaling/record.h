#pragma once

#include "runtime/executable.h"
#include "scaling/trace.h"

namespace nybble::scaling {

// Runs a program on this thread alone, cut as it would be for a machine of so many cores.
class Recording {
 public:
  Recording(const ir::Region& graph, int cores);

  void run(const std::vector<Memory>& arguments);
  // Each time is the median of the runs.
  Trace trace() const;

 private:
  Settings settings_;
  runtime::Executable executable_;
  Trace latest_;
  std::vector<double> traffic_;             // Of each task.
  std::vector<std::vector<double>> times_;  // Of each stretch, in each run.
};

}  // namespace nybble::scaling
