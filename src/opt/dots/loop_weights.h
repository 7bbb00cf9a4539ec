#pragma once

#include <optional>

#include "ir/builder.h"

namespace nybble::opt::dots {

// A rewrite rule. Weights that are dequantised before a loop, and only multiplied in it, are
// dequantised in it instead, where the products can read them packed.
std::optional<ir::Values> dequantise_in_loop(ir::Builder& builder, const ir::Node& draft);

}  // namespace nybble::opt::dots
