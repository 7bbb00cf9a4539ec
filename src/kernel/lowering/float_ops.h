// The exact float ops that take more than one primitive, on F32 and F64 registers.
#pragma once

#include "base/element_type.h"
#include "ir/core_attrs.h"
#include "kernel/code/builder.h"

namespace nybble::kernel::floats {

// A NaN wins, and -0 is less than +0.
Reg maximum(Reg a, Reg b);
Reg minimum(Reg a, Reg b);

Reg sign(Reg x);
Reg round_away(Reg x);
// C's fmod.
Reg remainder(Reg a, Reg b);
// x is the widened value of an element of that format.
Reg reduce_precision(Reg x, const FloatFormat& format, const ir::ReducePrecisionAttrs& target);

}  // namespace nybble::kernel::floats
