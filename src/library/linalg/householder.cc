#include "library/linalg/householder.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "library/linalg/columns.h"
#include "library/linalg/multiply.h"

namespace nybble::library {
namespace {

constexpr int64_t kPanelWidth = 32;
constexpr int64_t kLongestSingleSum = 1024;

template <class T>
const ColumnKernels<T>& kernels() {
  return NYBBLE_FOR_THIS_CPU(column_kernels<T>());
}

// The wide type keeps squares from overflowing or vanishing.
template <class T>
T make_reflector_widely(T* column, int64_t count) {
  using Wide = std::conditional_t<sizeof(RealOf<T>) == 4, double, long double>;
  using WideElement = std::conditional_t<kIsComplex<T>, std::complex<Wide>, Wide>;
  const WideElement head = column[0];
  Wide tail = 0;
  for (int64_t i = 1; i < count; ++i) tail += std::norm(WideElement(column[i]));
  if (tail == 0 && std::imag(head) == 0) return 0;
  const Wide length = -std::copysign(std::sqrt(std::norm(head) + tail), std::real(head));
  const WideElement inverse = Wide(1) / (head - length);
  for (int64_t i = 1; i < count; ++i) column[i] = T(times(WideElement(column[i]), inverse));
  column[0] = static_cast<RealOf<T>>(length);
  return T((length - head) / length);
}

// Turns a column into its length followed by the reflector that leaves only that; returns the
// reflector's scale.
template <class T>
T make_reflector(T* column, int64_t count) {
  using Real = RealOf<T>;
  using Limits = std::numeric_limits<Real>;
  const T head = column[0];
  const Real tail = std::real(kernels<T>().inner_product(column + 1, column + 1, count - 1));
  const Real square = std::real(times(conjugate(head), head)) + tail;
  // In single precision, a long sum would cost Q its orthogonality.
  const bool is_accurate = sizeof(Real) == 8 || count <= kLongestSingleSum;
  if (is_accurate && tail > Limits::min() / Limits::epsilon() && square < Limits::max() / 4) {
    const Real length = -std::copysign(std::sqrt(square), std::real(head));
    kernels<T>().scale(Real(1) / (head - length), column + 1, false, column + 1, count - 1);
    column[0] = length;
    return (length - head) / length;
  }
  return make_reflector_widely(column, count);
}

// a -= scale v v* a, where v is `reflector` with 1 for its first element.
template <class T>
void reflect(const T* reflector, T scale, Matrix<T> a) {
  const ColumnKernels<T>& on = kernels<T>();
  for (int64_t j = 0; j < a.columns; ++j) {
    T* column = &a(0, j);
    const T amount =
        times(scale, column[0] + on.inner_product(reflector + 1, column + 1, a.rows - 1));
    column[0] -= amount;
    on.scale(-amount, reflector + 1, true, column + 1, a.rows - 1);
  }
}

// Applies the product of a panel's reflections, or its adjoint, as 1 - V T V*.
template <class T>
void reflect_by_panel(Matrix<T> panel, const T* scales, bool adjoint, Matrix<T> a,
                      ThreadPool& pool) {
  if (a.columns == 0) return;
  const int64_t width = panel.columns;
  std::vector<T> scratch(width * (panel.rows + 2 * width + 2 * a.columns));
  T* next = scratch.data();
  const auto take = [&](int64_t rows, int64_t columns) {
    return Matrix<T>{std::exchange(next, next + rows * columns), rows, columns, 1, rows};
  };
  const Matrix<T> v = take(panel.rows, width);
  for (int64_t j = 0; j < width; ++j) {
    std::copy_n(&panel(j, j), panel.rows - j, &v(j, j));
    v(j, j) = 1;
  }
  const Matrix<T> overlaps = take(width, width);
  multiply(v.adjoint(), v, ResultMode::Store, overlaps, pool);
  const Matrix<T> t = take(width, width);
  for (int64_t j = 0; j < width; ++j) {
    t(j, j) = scales[j];
    for (int64_t k = 0; k < j; ++k) {
      const T factor = times(scales[j], overlaps(k, j));
      for (int64_t i = 0; i <= k; ++i) t(i, j) -= times(t(i, k), factor);
    }
  }
  const Matrix<T> projected = take(width, a.columns);
  const Matrix<T> amounts = take(width, a.columns);
  multiply(v.adjoint(), a, ResultMode::Store, projected, pool);
  multiply(adjoint ? t.adjoint() : t, projected, ResultMode::Store, amounts, pool);
  multiply(v, amounts, ResultMode::Subtract, a, pool);
}

}  // namespace

template <class T>
void Householder<T>::factor(Matrix<T> a, T* scales, ThreadPool& pool) {
  const int64_t count = std::min(a.rows, a.columns);
  for (int64_t first = 0; first < count; first += kPanelWidth) {
    const int64_t width = std::min(kPanelWidth, count - first);
    const Matrix<T> panel = a.block(first, first, a.rows - first, width);
    for (int64_t j = 0; j < width; ++j) {
      scales[first + j] = make_reflector(&panel(j, j), panel.rows - j);
      reflect(&panel(j, j), conjugate(scales[first + j]), panel.from(j, j + 1));
    }
    reflect_by_panel(panel, scales + first, true, a.from(first, first + width), pool);
  }
}

template <class T>
void Householder<T>::expand(Matrix<T> reflectors, const T* scales, Matrix<T> q, ThreadPool& pool) {
  for (int64_t j = 0; j < q.columns; ++j) {
    std::fill_n(&q(0, j), q.rows, T(0));
    q(j, j) = 1;
  }
  for (int64_t end = reflectors.columns; end > 0; end -= kPanelWidth) {
    const int64_t first = std::max<int64_t>(end - kPanelWidth, 0);
    if (q.columns - first > kPanelWidth) {
      reflect_by_panel(reflectors.block(first, first, q.rows - first, end - first), scales + first,
                       false, q.from(first, first), pool);
    } else {
      for (int64_t j = end - 1; j >= first; --j)
        reflect(&reflectors(j, j), scales[j], q.from(j, j));
    }
  }
}

template <class T>
void Householder<T>::apply(Matrix<T> reflectors, const T* scales, bool adjoint, Matrix<T> c,
                           ThreadPool& pool) {
  const int64_t step = c.columns > kPanelWidth ? kPanelWidth : 1;
  for (int64_t done = 0; done < reflectors.columns; done += step) {
    const int64_t width = std::min(step, reflectors.columns - done);
    const int64_t first = adjoint ? done : reflectors.columns - done - width;
    if (width == 1) {
      reflect(&reflectors(first, first), adjoint ? conjugate(scales[first]) : scales[first],
              c.from(first, 0));
    } else {
      reflect_by_panel(reflectors.block(first, first, c.rows - first, width), scales + first,
                       adjoint, c.from(first, 0), pool);
    }
  }
}

template struct Householder<float>;
template struct Householder<double>;
template struct Householder<std::complex<float>>;
template struct Householder<std::complex<double>>;

}  // namespace nybble::library
