#pragma once

#include <optional>

#include "ir/builder.h"

namespace nybble::ir {

// The identities that hold in every graph, so that no pass or kernel meets an empty array, a view
// that moves nothing, or a chain of reshapes. Returns what replaces a verified draft, if anything
// does; it may also tidy the draft.
std::optional<Values> canonicalize(Builder& builder, Node& draft);

// The one view that does `outer`, over `dims`, of the view `inner`. There is one when every outer
// axis walks along a single inner axis without leaving it.
std::optional<ViewAttrs> compose_views(const ViewAttrs& outer, const Dims& dims,
                                       const ViewAttrs& inner, const Dims& inner_dims);

}  // namespace nybble::ir
