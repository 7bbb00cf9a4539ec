// "dots": the depth is in the lanes. It wins for a few rows against columns that are contiguous
// along the depth, as in x @ w.T, which tiles would have to transpose.
#pragma once

#include "library/matmul/method.h"

namespace nybble::library {

// Null where it does not apply.
std::unique_ptr<Method> dot_method(const MatmulSpec& spec);

// This or the method of tiles, for the parts of a product that another method cannot take.
std::unique_ptr<Method> cheaper_dense_method(const MatmulSpec& spec);

}  // namespace nybble::library
