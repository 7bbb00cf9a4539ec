#pragma once

#include "ir/program.h"

namespace nybble::spmd {

// Decides how a program runs on a grid of devices. One that is written for whole arrays is
// partitioned, and every port gets its sharding; one that is written for each device stays so.
ir::Program place(ir::Program program, const ir::Grid& grid);

}  // namespace nybble::spmd
