// To turn an array is to move its axis of members to the end.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace nybble::opt {

// The axis of that size, if it would fill vectors better than the array's last.
std::optional<int> axis_to_turn(const Shape& shape, int64_t members);

// The same function, with its inner arrays turned. The members need not be independent. Null if an
// op that touches a part of an array would then have to turn all of it.
ir::Region turn_graph(const ir::Graph& graph, int64_t members);

}  // namespace nybble::opt
