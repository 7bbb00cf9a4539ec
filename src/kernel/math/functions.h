// Math functions of F32 and F64 registers, within 3 ULP everywhere, with C's special cases.
#pragma once

#include "kernel/code/builder.h"

namespace nybble::kernel::math {

Reg exp(Reg x);
Reg exp_weight(Reg x);
Reg exp2(Reg x);
Reg expm1(Reg x);
Reg logistic(Reg x);
Reg tanh(Reg x);

Reg log(Reg x);
Reg log2(Reg x);
Reg log1p(Reg x);

Reg pow(Reg x, Reg y);
Reg cbrt(Reg x);

Reg sin(Reg x);
Reg cos(Reg x);
Reg tan(Reg x);
Reg atan2(Reg y, Reg x);

Reg erf(Reg x);
Reg erfc(Reg x);
Reg erf_inv(Reg x);

}  // namespace nybble::kernel::math
