// Calls of jaxlib's LAPACK handlers that our own routines can serve. Those cost less to start, fill
// vectors across a batch, and share our threads.
#pragma once

#include <optional>

#include "ir/builder.h"

namespace nybble::expand {

// The results of a foreign call, or nothing if the handler must run.
std::optional<ir::Values> without_lapack(ir::Builder& builder, const ir::Node& call);

}  // namespace nybble::expand
