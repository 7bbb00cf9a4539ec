// Recursive algorithms that leave nearly all of their work to the matrix product.
#pragma once

#include "library/linalg/matrix.h"

namespace nybble::library {

template <class T>
struct Triangular {
  // Replaces x by the inverse of one triangle of a, times x.
  static void solve(Matrix<T> a, bool lower, bool unit_diagonal, Matrix<T> x, ThreadPool& pool);
  // Replaces the lower triangle by its Cholesky factor and the rest by zeros, or everything by
  // NaNs if there is no such factor.
  static void cholesky(Matrix<T> a, ThreadPool& pool);
};

}  // namespace nybble::library
