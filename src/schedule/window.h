#pragma once

#include <optional>

#include "ir/graph.h"

namespace nybble::schedule {

// If a View or Gather is a contiguous run of whole bytes of its source: that source, and then the
// scalars that move the run.
std::optional<ir::Values> window_inputs(const ir::Node& node);

}  // namespace nybble::schedule
