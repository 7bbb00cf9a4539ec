#pragma once

#include "ir/program.h"
#include "spmd/sharding_host.h"

namespace nybble::spmd {

// Whether it has several partitions, but is not written for each device.
bool is_for_whole_arrays(const ir::Program& program, const ir::Grid& grid);

// Decides how a program runs on a grid of devices. One that is written for whole arrays is
// partitioned, and every port gets its sharding; one that is written for each device stays so.
ir::Program place(ir::Program program, const ir::Grid& grid, const ShardingHost* host = nullptr,
                  bool explains = false);

}  // namespace nybble::spmd
