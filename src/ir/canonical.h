#pragma once

#include <optional>

#include "ir/builder.h"

namespace nybble::ir {

// The identities that hold in every graph, so that no pass or kernel meets an empty array, a view
// that moves nothing, or a chain of reshapes. Returns what replaces a verified draft, if anything
// does; it may also tidy the draft.
std::optional<Values> canonicalize(Builder& builder, Node& draft);

}  // namespace nybble::ir
