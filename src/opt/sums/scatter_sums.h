#pragma once

#include "ir/builder.h"

namespace nybble::opt {

// Whether a node is a Scatter that adds floats, of which many may meet in one element.
bool gathers_rounding_error(const ir::Node& node);

// The same sums, with little error. Narrow floats get totals of f32, and long sums spill: see
// ScatterAttrs.
ir::Value scatter_accurately(ir::Builder& builder, const ir::Node& scatter);

}  // namespace nybble::opt
