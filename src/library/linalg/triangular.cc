#include "library/linalg/triangular.h"

#include <algorithm>
#include <limits>

#include "base/arithmetic.h"

namespace nybble::library {
namespace {

constexpr int64_t kLeafSize = 16;
// Below this, skipping the upper half of a symmetric update saves less than small products cost.
constexpr int64_t kMinSplitUpdate = 96;

int64_t first_half(int64_t size) { return round_up(size / 2, kLeafSize); }

// Solves for kWidth columns, which the compiler keeps in vectors.
template <int kWidth, class T>
void substitute(Matrix<T> a, bool lower, bool unit_diagonal, Matrix<T> x) {
  T solved[kLeafSize][kWidth];
  const auto row_at = [&](int64_t step) { return lower ? step : a.rows - 1 - step; };
  for (int64_t step = 0; step < a.rows; ++step) {
    const int64_t i = row_at(step);
    T row[kWidth];
    for (int j = 0; j < kWidth; ++j) row[j] = x(i, j);
    for (int64_t earlier = 0; earlier < step; ++earlier) {
      const T factor = a.value(i, row_at(earlier));
      for (int j = 0; j < kWidth; ++j) row[j] -= times(factor, solved[earlier][j]);
    }
    if (!unit_diagonal) {
      if constexpr (kIsComplex<T>) {
        const T inverse = T(1) / a.value(i, i);
        for (T& element : row) element = times(element, inverse);
      } else {
        for (T& element : row) element /= a(i, i);
      }
    }
    for (int j = 0; j < kWidth; ++j) x(i, j) = solved[step][j] = row[j];
  }
}

template <class T>
void solve_leaf(Matrix<T> a, bool lower, bool unit_diagonal, Matrix<T> x, ThreadPool& pool) {
  constexpr int kWidth = 64 / sizeof(T);
  pool.parallel_ranges(x.columns, 8 * kWidth, [&](int64_t j, int64_t end) {
    for (; j + kWidth <= end; j += kWidth)
      substitute<kWidth>(a, lower, unit_diagonal, x.from(0, j));
    for (; j < end; ++j) substitute<1>(a, lower, unit_diagonal, x.from(0, j));
  });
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

template <class T>
bool factor_leaf(Matrix<T> a) {
  for (int64_t j = 0; j < a.rows; ++j) {
    RealOf<T> pivot = 0;
    for (int64_t i = j; i < a.rows; ++i) {
      T rest = a(i, j);
      for (int64_t k = 0; k < j; ++k) rest -= times(a(i, k), conjugate(a(j, k)));
      if (i == j) pivot = std::sqrt(std::real(rest));
      a(i, j) = i == j ? pivot : rest / pivot;
    }
    if (!(pivot > 0)) return false;
  }
  return true;
}

template <class T>
bool factor(Matrix<T> a, ThreadPool& pool) {
  if (a.rows <= kLeafSize) return factor_leaf(a);
  const int64_t half = first_half(a.rows);
  const Matrix<T> corner = a.block(0, 0, half, half);
  const Matrix<T> below = a.block(half, 0, a.rows - half, half);
  if (!factor(corner, pool)) return false;
  Triangular<T>::solve(corner.conj(), true, false, below.transposed(), pool);
  subtract_square(below, a.from(half, half), pool);
  return factor(a.from(half, half), pool);
}

}  // namespace

template <class T>
void Triangular<T>::solve(Matrix<T> a, bool lower, bool unit_diagonal, Matrix<T> x,
                          ThreadPool& pool) {
  if (a.rows <= kLeafSize) return solve_leaf(a, lower, unit_diagonal, x, pool);
  const int64_t size = first_half(a.rows);
  const int64_t rest = a.rows - size;
  // Where the rows that are solved first begin, and where the others do.
  const int64_t start = lower ? 0 : rest;
  const int64_t other = lower ? size : 0;
  const Matrix<T> solved = x.block(start, 0, size, x.columns);
  const Matrix<T> open = x.block(other, 0, rest, x.columns);
  solve(a.block(start, start, size, size), lower, unit_diagonal, solved, pool);
  multiply(a.block(other, start, rest, size), solved, ResultMode::Subtract, open, pool);
  solve(a.block(other, other, rest, rest), lower, unit_diagonal, open, pool);
}

template <class T>
void Triangular<T>::cholesky(Matrix<T> a, ThreadPool& pool) {
  const bool exists = factor(a, pool);
  const T nan = T(1) * std::numeric_limits<RealOf<T>>::quiet_NaN();
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = exists ? i + 1 : 0; j < a.rows; ++j) a(i, j) = exists ? 0 : nan;
  }
}

template struct Triangular<float>;
template struct Triangular<double>;
template struct Triangular<std::complex<float>>;
template struct Triangular<std::complex<double>>;

}  // namespace nybble::library
