// The integer ops that take more than one primitive. Operands are extended as their type says;
// results may still need wrapping to it. Where StableHLO leaves a result open, these give XLA's.
#pragma once

#include "base/element_type.h"
#include "kernel/code/builder.h"

namespace nybble::kernel::integers {

Reg less(Reg a, Reg b, ElementType type);
Reg maximum(Reg a, Reg b, ElementType type);
Reg minimum(Reg a, Reg b, ElementType type);
Reg sign(Reg x, ElementType type);
Reg count_leading_zeros(Reg x, ElementType type);

// x / 0 has every bit set and x % 0 is x. The lowest value divided by -1 is itself.
Reg divide(Reg a, Reg b, ElementType type);
Reg remainder(Reg a, Reg b, ElementType type);
// A negative exponent gives 0, unless the base is 1 or -1.
Reg power(Reg base, Reg exponent, ElementType type);

// An amount that is negative or not below the width shifts every bit out.
Reg shift_left(Reg x, Reg amount, ElementType type);
Reg shift_right_logical(Reg x, Reg amount, ElementType type);
Reg shift_right_arithmetic(Reg x, Reg amount, ElementType type);

}  // namespace nybble::kernel::integers
