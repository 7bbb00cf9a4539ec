#pragma once

#include "ir/devices.h"

namespace nybble::spmd {

// A per-device body without annotations or further bodies. For a region within it, a device cuts
// out its own tile, and asks its peers for theirs.
ir::Region flatten_device_body(const ir::Graph& body, const ir::Grid& grid);

}  // namespace nybble::spmd
