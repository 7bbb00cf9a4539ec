#pragma once

#include <optional>

#include "ir/builder.h"

namespace nybble::opt::dots {

// A rewrite rule. A small matrix whose rows a loop multiplies by several vectors, as a vmapped `w @
// x` and the gradient of `x @ w` do, is transposed before the loop, and not at each step.
std::optional<ir::Values> transpose_before_loop(ir::Builder& builder, const ir::Node& draft);

}  // namespace nybble::opt::dots
