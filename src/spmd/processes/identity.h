#pragma once

#include "ir/program.h"

namespace nybble::spmd {

// A hash of what a program computes and how its ports are sharded, taken before it is cut. It
// leaves out what may rightly differ between processes: source lines, the host's handles in foreign
// calls, and the constants of code that is written for each device.
uint64_t identity_of(const ir::Program& program, bool is_for_each_device);

}  // namespace nybble::spmd
