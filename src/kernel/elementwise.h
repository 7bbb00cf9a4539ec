// How elements live in registers, and the one lowering of each elementwise op.
// Kernels never see complex types: a pass splits them first.
#pragma once

#include <span>

#include "base/element_type.h"
#include "ir/graph.h"
#include "kernel/builder.h"

namespace nybble::kernel {

// Bool is a Mask. An integer of up to 32 bits is an I32, extended as its signedness says.
Type register_type(ElementType type);

// What memory is loaded as and stored from: F32 and F64 as themselves, and every other type as
// its raw bits in an I32 or I64. Loads zero-extend; stores ignore the bits above the element.
Type storage_type(ElementType type);
// A round trip keeps every bit, NaN payloads included.
Reg from_storage(Reg stored, ElementType type);
Reg to_storage(Reg value, ElementType type);

// Operands may mix scalars with vectors of one length. Defined for every operand value.
Reg lower_elementwise(const ir::Node& node, std::span<const Reg> operands);

}  // namespace nybble::kernel
