#include "library/linalg/multiply.h"

#include "library/scratch.h"

namespace nybble::library {
namespace {

constexpr int64_t kElementsPerTask = 4096;

template <class Real>
void multiply_reals(Matrix<Real> a, Matrix<Real> b, ResultMode mode, Matrix<Real> out,
                    ThreadPool& pool) {
  constexpr ElementType kType = sizeof(Real) == 4 ? ElementType::F32 : ElementType::F64;
  MatmulSpec spec{kType, {}, out.rows, out.columns, a.columns};
  spec.lhs = {kType, a.row_stride, a.column_stride};
  spec.rhs = {kType, b.column_stride, b.row_stride};
  spec.out = {out.row_stride, out.column_stride};
  spec.mode = mode;
  Matmul(spec).run(a.data, b.data, out.data, pool);
}

// Contiguous complex rows, as rows of twice as many reals.
template <class Real>
Matrix<Real> as_reals(Matrix<std::complex<Real>> x) {
  return {reinterpret_cast<Real*>(x.data), x.rows, 2 * x.columns, 2 * x.row_stride};
}

template <class T, class Visit>
void for_each_element(Matrix<T> x, ThreadPool& pool, const Visit& visit) {
  pool.parallel_ranges(x.rows, 1 + kElementsPerTask / (x.columns + 1), [&](int64_t i, int64_t end) {
    for (; i < end; ++i) {
      for (int64_t j = 0; j < x.columns; ++j) visit(i, j);
    }
  });
}

// One real product: each row of b comes twice, for the real and the imaginary parts of a.
template <class T>
void multiply_complexes(Matrix<T> a, Matrix<T> b, ResultMode mode, Matrix<T> out,
                        ThreadPool& pool) {
  if (out.column_stride != 1)
    return multiply_complexes(b.transposed(), a.transposed(), mode, out.transposed(), pool);
  const Scratch<T> rows(a.column_stride == 1 ? 0 : a.rows * a.columns);
  if (a.column_stride != 1) {
    const Matrix<T> copy{rows.data(), a.rows, a.columns, a.columns, 1, a.conjugated};
    for_each_element(a, pool, [&](int64_t i, int64_t j) { copy(i, j) = a(i, j); });
    a = copy;
  }
  const Scratch<T> twice(2 * b.rows * b.columns);
  const Matrix<T> both{twice.data(), 2 * b.rows, b.columns, b.columns};
  const RealOf<T> sign = a.conjugated ? -1 : 1;
  for_each_element(b, pool, [&](int64_t k, int64_t j) {
    const T value = both(2 * k, j) = b.value(k, j);
    both(2 * k + 1, j) = {-sign * value.imag(), sign * value.real()};
  });
  multiply_reals(as_reals(a), as_reals(both), mode, as_reals(out), pool);
}

}  // namespace

template <class T>
void multiply(Matrix<T> a, Matrix<T> b, ResultMode mode, Matrix<T> out, ThreadPool& pool) {
  if constexpr (kIsComplex<T>) {
    multiply_complexes(a, b, mode, out, pool);
  } else {
    multiply_reals(a, b, mode, out, pool);
  }
}

using C64 = std::complex<float>;
using C128 = std::complex<double>;
template void multiply(Matrix<float>, Matrix<float>, ResultMode, Matrix<float>, ThreadPool&);
template void multiply(Matrix<double>, Matrix<double>, ResultMode, Matrix<double>, ThreadPool&);
template void multiply(Matrix<C64>, Matrix<C64>, ResultMode, Matrix<C64>, ThreadPool&);
template void multiply(Matrix<C128>, Matrix<C128>, ResultMode, Matrix<C128>, ThreadPool&);

}  // namespace nybble::library
