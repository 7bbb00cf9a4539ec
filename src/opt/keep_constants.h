// Puts dear work that depends on no argument in a Once, so that later calls need not repeat it.
#pragma once

#include "base/settings.h"
#include "ir/graph.h"

namespace nybble::opt {

ir::Region keep_constants(const ir::Region& graph, const Settings& settings);

}  // namespace nybble::opt
