// In one process, a program over sharded arrays runs once, on all cores. Its arguments are joined
// from their tiles, its results are cut into theirs, and only per-device bodies run once for each
// device. A tile that goes straight from an argument to such a body, or back, is never copied.
#pragma once

#include "ir/devices.h"
#include "ir/sharding.h"

namespace nybble::spmd {

// The new graph's parameters and results are the tiles of partition 0, then of partition 1, and so
// on. No ShardingAttrs are left in it.
ir::Region partition(const ir::Graph& graph, const ir::Grid& grid,
                     const std::vector<ir::Sharding>& parameters,
                     const std::vector<ir::Sharding>& results);

}  // namespace nybble::spmd
