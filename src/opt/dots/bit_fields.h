#pragma once

#include <optional>

#include "ir/builder.h"

namespace nybble::opt::dots {

// A rewrite rule. Programs often unpack bytes or words with shifts and masks. When that takes the
// lowest bits first, it is only a bitcast to a packed type, which a product can read in place.
std::optional<ir::Values> unpack_by_bitcast(ir::Builder& builder, const ir::Node& draft);

}  // namespace nybble::opt::dots
