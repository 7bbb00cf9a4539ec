#pragma once

#include <optional>

#include "ir/rewrite.h"

namespace nybble::opt {

// Writes a short loop out, or uses what is known of its counters. `rule` simplifies what changes.
std::optional<ir::Values> simplify_loop(ir::Builder& builder, const ir::Node& loop, ir::Rule rule);

}  // namespace nybble::opt
