// Replaces every dot by a call of the matrix product, which reads transposed, sliced and quantised
// operands in place, or by a sum of products that fuses with its neighbours.
#pragma once

#include "base/settings.h"
#include "ir/graph.h"

namespace nybble::opt {

ir::Region lower_dots(const ir::Region& graph, const Settings& settings);

}  // namespace nybble::opt
