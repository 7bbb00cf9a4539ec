// Updates that may meet must be made in turn. Where they far outnumber the target's elements, each
// piece of them gets a target of its own, so that threads can share them. The shape alone decides.
#pragma once

#include "base/settings.h"
#include "ir/graph.h"

namespace nybble::opt {

ir::Region split_scatters(const ir::Region& graph, const Settings& settings);

}  // namespace nybble::opt
