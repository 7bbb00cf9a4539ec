#pragma once

#include "ir/sharding.h"

namespace nybble::spmd {

// The shardings that a graph's results inherit from its parameters and annotations. They decide
// only how results are handed to the host, never what is computed, so a dimension that is hard to
// follow is simply left whole.
std::vector<ir::Sharding> propagate_shardings(const ir::Graph& graph,
                                              const std::vector<ir::Sharding>& parameters);

}  // namespace nybble::spmd
