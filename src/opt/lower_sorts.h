#pragma once

#include "base/settings.h"
#include "ir/graph.h"

namespace nybble::opt {

// Replaces each Sort by a search for the permutation, and a gather of each input. A comparator of
// keys goes to the library's radix sort; any other drives a sorting network in a loop.
ir::Region lower_sorts(const ir::Region& graph, const Settings& settings);

}  // namespace nybble::opt
