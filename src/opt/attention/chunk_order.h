// Looks through the masks once, before a sweep and for all the heads that share them.
#pragma once

#include "ir/builder.h"
#include "opt/attention/masks.h"
#include "opt/attention/tiling.h"

namespace nybble::opt::attention {

// Two arrays of I32, as [outer places, blocks, any]. The first has the chunks of keys, with those
// that the masks do not remove first. The second has the number of those.
ir::Values order_chunks(ir::Builder& builder, const Sweep& sweep, const Tiling& tiling,
                        const Masks& masks, const ir::Values& arrays);

}  // namespace nybble::opt::attention
