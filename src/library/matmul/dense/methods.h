// The methods that multiply plain numbers. Operands of any other format are decoded a cache block
// at a time, each weight in full, so these also give the product exactly as it is written.
#pragma once

#include "library/matmul/method.h"

namespace nybble::library {

// "tiles": a block of the result stays in registers, with the columns in the lanes. It suits every
// product, and wins once there are enough rows to reuse each element of the right operand.
std::unique_ptr<Method> tile_method(const MatmulSpec& spec, bool lhs_on_demand = false);

// "dots": the depth is in the lanes. It wins for a few rows against columns that are contiguous
// along the depth, as in x @ w.T, which tiles would have to transpose. Null where it does not
// apply.
std::unique_ptr<Method> dot_method(const MatmulSpec& spec);

}  // namespace nybble::library
