// The one lowering of each elementwise op.
// Kernels never see complex types: a pass splits them first.
#pragma once

#include <span>

#include "ir/graph.h"
#include "kernel/lowering/conversion.h"

namespace nybble::kernel {

// Operands may mix scalars with vectors of one length. Defined for every operand value.
Reg lower_elementwise(const ir::Node& node, std::span<const Reg> operands);

}  // namespace nybble::kernel
