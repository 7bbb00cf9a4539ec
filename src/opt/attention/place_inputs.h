#pragma once

#include "ir/builder.h"
#include "opt/attention/tiling.h"

namespace nybble::opt::attention {

// Leaves each input with one inner axis and no negative stride, and replaces its array by the one
// behind its views, or by a copy. With a tiling, it also copies what those tiles would often read.
void place_inputs(ir::Builder& builder, Sweep& sweep, ir::Values& arrays, const Tiling* tiling);

}  // namespace nybble::opt::attention
