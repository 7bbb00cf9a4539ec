#pragma once

#include <optional>

#include "ir/builder.h"

namespace nybble::opt {

// Rebuilds a While so that it carries only what changes, holds its scalar constants itself, and
// takes nothing that it does not read. Nothing if it is so already.
std::optional<ir::Values> tidy_loop(ir::Builder& builder, const ir::Node& loop);

}  // namespace nybble::opt
