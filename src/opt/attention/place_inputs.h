#pragma once

#include "ir/builder.h"
#include "opt/attention/tiling.h"

namespace nybble::opt::attention {

// Leaves each input with one inner axis and no negative stride, and replaces its array by the one
// behind its views, or by a copy.
void place_inputs(ir::Builder& builder, const Tiling& tiling, Sweep& sweep, ir::Values& arrays);

}  // namespace nybble::opt::attention
