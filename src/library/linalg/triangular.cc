#include "library/linalg/triangular.h"

#include <algorithm>
#include <limits>

#include "base/arithmetic.h"
#include "library/linalg/multiply.h"

namespace nybble::library {
namespace {

constexpr int64_t kLeafColumns = 64;  // For a thread.
// Below this, skipping the upper half of a symmetric update saves less than small products cost.
constexpr int64_t kMinSplitUpdate = 96;

int64_t first_half(int64_t size) { return round_up(size / 2, kMostSmallOrder / 2); }

template <class T>
void solve_in_halves(const Triangle<T>& triangle, Matrix<T> x, ThreadPool& pool) {
  const Matrix<T>& a = triangle.matrix;
  if (a.rows <= kMostSmallOrder) {
    return pool.parallel_ranges(x.columns, kLeafColumns, [&](int64_t begin, int64_t end) {
      small_kernels_here<T>().solve(triangle, x.block(0, begin, x.rows, end - begin), 1);
    });
  }
  const auto solve_part = [&](int64_t first, int64_t size) {
    const Matrix<T> part = x.block(first, 0, size, x.columns);
    solve_in_halves<T>({a.block(first, first, size, size), triangle.lower, triangle.unit_diagonal},
                       part, pool);
    return part;
  };
  const int64_t size = first_half(a.rows);
  const int64_t rest = a.rows - size;
  // Where the rows that are solved first begin, and where the others do.
  const int64_t start = triangle.lower ? 0 : rest;
  const int64_t other = triangle.lower ? size : 0;
  multiply(a.block(other, start, rest, size), solve_part(start, size), ResultMode::Subtract,
           x.block(other, 0, rest, x.columns), pool);
  solve_part(other, rest);
}

// The lower triangle of out, and some of the rest, loses a times its adjoint.
template <class T>
void subtract_square(Matrix<T> a, Matrix<T> out, ThreadPool& pool) {
  if (a.rows < kMinSplitUpdate) return multiply(a, a.adjoint(), ResultMode::Subtract, out, pool);
  const int64_t half = first_half(a.rows);
  const Matrix<T> top = a.block(0, 0, half, a.columns);
  const Matrix<T> bottom = a.from(half, 0);
  subtract_square(top, out.block(0, 0, half, half), pool);
  multiply(bottom, top.adjoint(), ResultMode::Subtract, out.block(half, 0, bottom.rows, half),
           pool);
  subtract_square(bottom, out.from(half, half), pool);
}

// A failure leaves a NaN in every later element of the diagonal.
template <class T>
void factor(Matrix<T> a, ThreadPool& pool) {
  if (a.rows <= kMostSmallOrder) return small_kernels_here<T>().cholesky(a, 1);
  const int64_t half = first_half(a.rows);
  const Matrix<T> corner = a.block(0, 0, half, half);
  const Matrix<T> below = a.block(half, 0, a.rows - half, half);
  factor(corner, pool);
  solve_in_halves<T>({corner.conj(), true, false}, below.transposed(), pool);
  subtract_square(below, a.from(half, half), pool);
  factor(a.from(half, half), pool);
}

}  // namespace

template <class T>
void Triangular<T>::solve(const Triangle<T>& a, const Matrix<T>& x, int64_t count,
                          ThreadPool& pool) {
  if (x.rows <= kMostSmallOrder && x.columns <= kLeafColumns)
    return small_kernels_here<T>().solve(a, x, count);
  for (int64_t i = 0; i < count; ++i)
    solve_in_halves<T>({a.matrix.later(i), a.lower, a.unit_diagonal}, x.later(i), pool);
}

template <class T>
void Triangular<T>::cholesky(Matrix<T> a, int64_t count, ThreadPool& pool) {
  const bool is_small = a.rows <= kMostSmallOrder;
  if (is_small) small_kernels_here<T>().cholesky(a, count);
  for (; count > 0; --count, a = a.later(1)) {
    if (!is_small) factor(a, pool);
    if (std::isnan(std::real(a(a.rows - 1, a.rows - 1)))) {
      std::fill_n(a.data, a.rows * a.rows, T(1) * std::numeric_limits<RealOf<T>>::quiet_NaN());
      continue;
    }
    for (int64_t i = 0; i < a.rows; ++i) {
      for (int64_t j = i + 1; j < a.rows; ++j) a(i, j) = 0;
    }
  }
}

template struct Triangular<float>;
template struct Triangular<double>;
template struct Triangular<std::complex<float>>;
template struct Triangular<std::complex<double>>;

}  // namespace nybble::library
