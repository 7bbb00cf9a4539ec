// Local rewrites: folding scalars, identities, doing work before a broadcast rather than after it,
// and those of simplify_updates.h and tidy_loop.h.
#pragma once

#include "base/settings.h"
#include "ir/graph.h"

namespace nybble::opt {

ir::Region simplify(const ir::Region& graph, const Settings& settings);

}  // namespace nybble::opt
