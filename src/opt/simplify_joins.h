// Rules for arrays that are put together from parts. Each gives nothing if it does not apply.
#pragma once

#include "ir/builder.h"

namespace nybble::opt {

// Two arrays that are spread over alternate places and added, as in associative_scan, are
// interleaved.
ir::Value interleave_spread_parts(ir::Builder& builder, const ir::Node& sum);

// A reduction along the axis of a concatenation reduces each part.
ir::Value reduce_each_part(ir::Builder& builder, const ir::Node& reduce);

}  // namespace nybble::opt
