#pragma once

#include "ir/graph.h"

namespace nybble::opt::dots {

// Whether an array is computed from its own indices and a few numbers, in a way that makes zeros.
// Matrices that interpolate, shift or sum neighbours are.
bool may_be_banded(ir::Value array);

}  // namespace nybble::opt::dots
