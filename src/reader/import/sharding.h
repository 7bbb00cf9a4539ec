#pragma once

#include "reader/import/site.h"

namespace nybble::reader {

// Under GSPMD's annotations, each device works on its own from SPMDFullToShardShape to
// SPMDShardToFullShape. spmd/manual_regions.h finds the ops in between.
bool has_manual_regions(const Operation& op);

// A call that is known to be such a region as a whole, so that even its effects on constants happen
// on each device: one of JAX's shard_map bodies, or one that takes only tiles.
bool is_per_device_call(const Site& site);
ir::Values import_per_device_call(Site& site);

}  // namespace nybble::reader
