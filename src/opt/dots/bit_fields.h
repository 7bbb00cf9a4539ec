#pragma once

#include <optional>

#include "ir/builder.h"

namespace nybble::opt::dots {

// A rewrite rule. Programs often unpack bytes or words with shifts and masks. That is only a
// bitcast to a packed type, and perhaps a view of it, which a product can read in place.
std::optional<ir::Values> unpack_by_bitcast(ir::Builder& builder, const ir::Node& draft);

}  // namespace nybble::opt::dots
