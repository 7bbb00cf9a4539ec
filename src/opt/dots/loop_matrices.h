#pragma once

#include <optional>

#include "ir/builder.h"

namespace nybble::opt::dots {

// A rewrite rule. A small matrix that a loop multiplies by a few vectors, as a vmapped `w @ x`
// does, is transposed before the loop. Its rows then fill vectors, which those few would not.
std::optional<ir::Values> transpose_before_loop(ir::Builder& builder, const ir::Node& draft);

}  // namespace nybble::opt::dots
