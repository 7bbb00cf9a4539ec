// How elements live in registers, and conversions between their types.
//
// A bf16 lives in an F32 whose low bits are zero. The other narrow floats live as their codes in
// an I32, which keeps every NaN as it was and makes moving them free.
#pragma once

#include "base/element_type.h"
#include "kernel/code/builder.h"

namespace nybble::kernel {

// Bool is a Mask. An integer of up to 32 bits is an I32, extended as its signedness says.
Type register_type(ElementType type);

// What memory is loaded as and stored from: F32 and F64 as themselves, and every other type as
// its raw bits in an I32 or I64. Loads zero-extend; stores ignore the bits above the element.
Type storage_type(ElementType type);
// A round trip keeps every bit, NaN payloads included.
Reg from_storage(Reg stored, ElementType type);
Reg to_storage(Reg value, ElementType type);

// Narrower unsigned types are in the range of their signed register, whose instructions are faster.
inline bool needs_unsigned(ElementType type) { return is_unsigned(type) && bit_width(type) >= 32; }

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
