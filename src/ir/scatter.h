#pragma once

#include "ir/builder.h"

namespace nybble::ir {

// Where each update of a scatter goes in the flattened target, as I64, or -1 if it is dropped.
Value scatter_positions(Builder& builder, const Dims& dims, const Values& indices,
                        const ScatterAttrs& attrs);

// The most updates of a Scatter that may meet in one element.
int64_t most_repeats(const Node& scatter);

}  // namespace nybble::ir
