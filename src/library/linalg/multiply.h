#pragma once

#include "library/linalg/matrix.h"
#include "library/matmul.h"

namespace nybble::library {

// out = a b, or out += a b, or out -= a b. The rows or the columns of `out` are contiguous.
template <class T>
void multiply(Matrix<T> a, Matrix<T> b, ResultMode mode, Matrix<T> out, ThreadPool& pool);

}  // namespace nybble::library
