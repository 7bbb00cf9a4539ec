// vmap puts its members first, so each has a short row of its own, and short rows fill no vector.
// This pass stores such arrays with the members last, in loops and in programs of many ops. Ops on
// them are then elementwise along the members, whatever they do within one.
#pragma once

#include "base/settings.h"
#include "ir/graph.h"

namespace nybble::opt {

ir::Region put_members_last(const ir::Region& graph, const Settings& settings);

}  // namespace nybble::opt
