// QR by Householder reflections, in LAPACK's conventions. Columns must be contiguous.
#pragma once

#include "base/thread_pool.h"
#include "library/linalg/matrix.h"

namespace nybble::library {

template <class T>
struct Householder {
  // Leaves R on and above the diagonal, and the reflectors below it.
  static void factor(Matrix<T> a, T* scales, ThreadPool& pool);
  // The first columns of the product of the reflections in the columns of `reflectors`.
  static void expand(Matrix<T> reflectors, const T* scales, Matrix<T> q, ThreadPool& pool);
  // Replaces c by that whole product, or its adjoint, times c.
  static void apply(Matrix<T> reflectors, const T* scales, bool adjoint, Matrix<T> c,
                    ThreadPool& pool);
};

}  // namespace nybble::library
