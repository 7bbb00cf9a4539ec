// Conversions between F32 or F64 registers and the codes of float formats of up to 16 bits.
// They follow ml_dtypes: ties go to even, and overflow gives what the format has of infinity, NaN
// and its largest number, in that order.
#pragma once

#include "base/element_type.h"
#include "kernel/code/builder.h"

namespace nybble::kernel {

// From a zero-extended I32 to an F32, which is always exact.
Reg decode_narrow(Reg code, const FloatFormat& format);
// From an F32 or F64 to a zero-extended I32, rounding once.
Reg encode_narrow(Reg x, const FloatFormat& format);
// For widened values of the format: an F32 or F64 that rounds to it as the exact a * b + c would.
Reg narrow_multiply_add(Reg a, Reg b, Reg c, const FloatFormat& format);

// Rounds the bits of a float so that the lowest `dropped` are zero. A NaN may not survive this.
Reg round_bits(Reg bits, int dropped);

}  // namespace nybble::kernel
