#pragma once

#include "spmd/propagation/propagate.h"
#include "spmd/sharding_host.h"

namespace nybble::spmd {

// Whether the graph has an inspection, or a function that the host partitions.
bool asks_host(const ir::Graph& graph);

// The main graph without those. The host hears of the first, and gives bodies for the second.
ir::Region ask_host(Propagated& propagated, const ShardingHost* host);

}  // namespace nybble::spmd
