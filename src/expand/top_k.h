#pragma once

#include "ir/builder.h"

namespace nybble::expand {

// The k largest (or smallest) elements along the last axis, best first, and their I32 indices.
// Floats are in IEEE total order, and of equal elements the earlier comes first.
ir::Values top_k(ir::Builder& builder, ir::Value x, int64_t k, bool largest = true);

}  // namespace nybble::expand
