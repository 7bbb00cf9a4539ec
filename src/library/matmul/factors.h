// A product is fastest with its scales applied to sums, not to each weight. That gives the same
// numbers unless a sum leaves the range of f32 first, so the sums are checked.
#pragma once

#include "library/matmul/execution.h"

namespace nybble::library {

// Whether running without_factors(spec) may apply a scale later than the program does.
bool defers_scales(const MatmulSpec& spec);
MatmulSpec without_factors(MatmulSpec spec);

// Multiplies the sums in `out` by the factors of both operands, if they have any. False if a sum
// may have overflowed or underflowed for want of its scale, which leaves `out` of no use.
bool apply_factors(const MatmulSpec& spec, const Operands& operands, float* out, ThreadPool& pool);

}  // namespace nybble::library
