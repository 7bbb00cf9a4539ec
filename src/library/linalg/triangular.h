// Recursive algorithms that leave nearly all of their work to the matrix product.
#pragma once

#include "base/thread_pool.h"
#include "library/linalg/small.h"

namespace nybble::library {

// Each takes `count` matrices that lie one after another.
template <class T>
struct Triangular {
  // Replaces x by the inverse of the triangle times x.
  static void solve(const Triangle<T>& a, const Matrix<T>& x, int64_t count, ThreadPool& pool);
  // Replaces the lower triangle by its Cholesky factor and the rest by zeros, or everything by
  // NaNs if there is no such factor.
  static void cholesky(Matrix<T> a, int64_t count, ThreadPool& pool);
};

}  // namespace nybble::library
