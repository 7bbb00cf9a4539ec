#pragma once

#include "reader/import/site.h"

namespace nybble::reader {

// Under XLA's older annotations, JAX's shard_map is a call between SPMDFullToShardShape and
// SPMDShardToFullShape, and is known by the callee's name.
bool is_per_device_call(const Site& site);
ir::Values import_per_device_call(Site& site);

}  // namespace nybble::reader
