#pragma once

#include "base/settings.h"
#include "ir/graph.h"

namespace nybble::opt {

// Replaces each Convolution by products of sliding windows with the kernel: matrix products where
// a group has enough output features, and generated sums of products elsewhere.
ir::Region lower_convolutions(const ir::Region& graph, const Settings& settings);

}  // namespace nybble::opt
