// One run of a program: what each thread of control did, and the parallel loops that it opened.
#pragma once

#include <string>
#include <vector>

namespace nybble::scaling {

struct Item;
using Job = std::vector<Item>;

// A stretch of work on one thread, or else a loop.
struct Item {
  double seconds = 0;
  double bytes = 0;  // To and from memory.
  std::vector<Job> loop;
  int task = 0;  // A position in Trace::tasks.
};

struct Trace {
  Job main;
  std::vector<std::string> tasks = {"between tasks"};
};

}  // namespace nybble::scaling
