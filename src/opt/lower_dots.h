// Replaces every dot by a call of the matrix product, which reads transposed, sliced and quantised
// operands in place, or by a sum of products that fuses with its neighbours.
#pragma once

#include "base/settings.h"
#include "ir/graph.h"

namespace nybble::opt {

ir::Region lower_dots(const ir::Region& graph, const Settings& settings);

// Makes unpacking by hand a change of type, and moves dequantisation into the loops that multiply
// its result. It comes before any pass that makes loops or cuts them.
ir::Region expose_packed_weights(const ir::Region& graph, const Settings& settings);

}  // namespace nybble::opt
