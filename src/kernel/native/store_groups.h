// Stores whose lanes lie a few elements apart, and that together leave no gap, as those of the
// columns of an [n, 3] array do. Shuffles and one wide store are faster than a store for each lane.
#pragma once

#include <map>
#include <vector>

#include "kernel/code/code.h"

namespace nybble::kernel {

// By each such store: nothing, or for the last of a group, all of them in the order of their
// places.
std::map<int32_t, std::vector<int32_t>> find_store_groups(const Code& code);

}  // namespace nybble::kernel
