// A product is fastest with its scales applied to sums, not to each weight. That gives the same
// numbers unless a sum leaves the range of f32 first, so the sums are checked.
#pragma once

#include "library/matmul/method.h"

namespace nybble::library {

// Whether running without_factors(spec) may apply a scale later than the program does.
bool defers_scales(const MatmulSpec& spec);
MatmulSpec without_factors(MatmulSpec spec);

// Multiplies a task's sums by the factors of both operands, if they have any. A sum that may have
// overflowed or underflowed for want of its scale is worked out again, as the program has it.
void apply_factors(const MatmulSpec& spec, const Task& task);

}  // namespace nybble::library
