// Local rewrites that never change a result: folding scalars, identities, and doing work before a
// broadcast rather than after it.
#pragma once

#include "base/settings.h"
#include "ir/graph.h"

namespace nybble::passes {

ir::Region simplify(const ir::Region& graph, const Settings& settings);

}  // namespace nybble::passes
