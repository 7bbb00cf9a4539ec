// Runs attention a tile at a time, however it is written, forwards and in the gradient.
//
// Nothing here knows its formula. Scores are the result of a shallow product, which passes through
// elementwise ops and reductions along its keys, and ends in other products. All of that becomes
// loops over blocks of queries and chunks of keys, which compute each tile from its operands.
#pragma once

#include "base/settings.h"
#include "ir/graph.h"

namespace nybble::opt {

ir::Region tile_attention(const ir::Region& graph, const Settings& settings);

}  // namespace nybble::opt
