// Where stage_loops() cuts the body of a loop.
#pragma once

#include <vector>

#include "kernel/code/code.h"

namespace nybble::kernel {

// One instruction of the body, or an If with all that it holds.
struct Statement {
  int32_t first;
  int32_t last;
  bool stores = false;
};

struct StagePlan {
  struct Passed {
    int32_t id;
    int first_stage;
    int last_stage;
  };

  int32_t loop = kNone;
  int32_t close = kNone;
  // Addresses and plain loads are in none: each stage that needs one makes it again.
  std::vector<std::vector<Statement>> stages;
  std::vector<Passed> passed;  // The values that later stages use, by their first stage.
};

// It has no stages unless the instruction is a Loop that gains by them.
StagePlan plan_stages(const Code& code, int32_t id);

}  // namespace nybble::kernel
