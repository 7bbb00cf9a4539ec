#pragma once

#include "ir/graph.h"

namespace nybble::opt::dots {

// Programs often unpack bytes or words with shifts and masks. That is only a
// bitcast to a packed type, and perhaps a view of it, which a product can read in place.
ir::Region unpack_by_bitcast(const ir::Graph& graph);

}  // namespace nybble::opt::dots
