// Conversions between element types, in registers.
//
// A bf16 lives in an F32 whose low bits are zero. The other narrow floats live as their codes in
// an I32, which keeps every NaN as it was and makes moving them free.
#pragma once

#include "base/element_type.h"
#include "kernel/builder.h"

namespace nybble::kernel {

// Rounds once. A float saturates at the limits of an integer type, and NaN becomes 0.
Reg convert_element(Reg x, ElementType from, ElementType to);

// The value of a float element as an F32, or an F64 for f64.
Reg widen_float(Reg x, ElementType type);
// From an F32 or F64.
Reg round_float(Reg x, ElementType type);
// Keeps the low bits of an integer register and extends them as the type says.
Reg wrap_integer(Reg x, ElementType type);
// The bits of an integer element, with zeros above them.
Reg zero_extend(Reg x, ElementType type);

}  // namespace nybble::kernel
