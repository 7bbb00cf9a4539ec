// Kernel code as a list of calls on a frame, which holds every value.
#pragma once

#include <vector>

#include "kernel/code/lane_ops.h"

namespace nybble::kernel {

struct Step;
// Returns the next step to run, or null at the end.
using Handler = const Step* (*)(const Step* step, std::byte* frame);

// Registers are byte offsets into a frame, which starts with the Call.
struct Step {
  LaneOp lane_op = nullptr;  // Most steps are these, and have no handler.
  Handler handler = nullptr;
  int32_t result = 0;
  int32_t a = 0;
  int32_t b = 0;
  int32_t c = 0;
  int32_t lanes = 0;
  int32_t part_lanes = 0;  // Of the operand that Insert or Any reads.
  int64_t immediate = 0;   // For control flow, the distance to jump.
  int64_t stride = 0;
};

struct Call {
  std::byte* const* arguments;
  int64_t begin;
  int64_t end;
};

struct Steps {
  struct Place {
    int32_t offset = 0;  // Of the value, in the frame.
    int32_t step = 0;
  };

  std::vector<Step> steps;
  std::vector<Place> places;  // Of each instruction.
  int64_t frame_bytes;
};

Steps steps_of(const Code& code);

void with_frame(int64_t bytes, const Call& call, FunctionRef<void(std::byte* frame)> run);

}  // namespace nybble::kernel
