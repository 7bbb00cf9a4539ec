// Factorisations of matrices that fit the first cache. Those of a batch lie one after another, and
// take a lane each; the bits are the same as for each alone.
#pragma once

#include "library/linalg/matrix.h"
#include "library/simd/isa.h"

namespace nybble::library {

constexpr int64_t kMostSmallOrder = 32;

template <class T>
struct Triangle {
  Matrix<T> matrix;
  bool lower;
  bool unit_diagonal;
};

template <class T>
struct SmallKernels {
  // Of the lower triangle, in place. The last element is NaN if there is no factor.
  void (*cholesky)(const Matrix<T>& a, int64_t count);
  // Replaces x by the inverse of the triangle times x.
  void (*solve)(const Triangle<T>& a, const Matrix<T>& x, int64_t count);
  // Each result has lu_size() elements: the factors by rows, and then as numbers the pivot rows and
  // the first zero pivot, counted from one as in LAPACK.
  void (*lu)(const T* a, int64_t order, T* results, int64_t count);
};

constexpr int64_t lu_size(int64_t order) { return order * order + order + 1; }

NYBBLE_PER_ISA(template <class T> const SmallKernels<T>& small_kernels();)

template <class T>
const SmallKernels<T>& small_kernels_here() {
  return NYBBLE_FOR_THIS_CPU(small_kernels<T>());
}

}  // namespace nybble::library
