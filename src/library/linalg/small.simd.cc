#include "library/linalg/small.h"

#include <algorithm>
#include <limits>

#include "library/linalg/lane_numbers.h"
#include "library/scratch.h"

NYBBLE_SIMD_BEGIN
namespace {

template <class N, class T>
NYBBLE_INLINE Matrix<N> held_at(void* data, const Matrix<T>& a) {
  return {static_cast<N*>(data), a.rows, a.columns, a.row_stride, a.column_stride, a.conjugated};
}

// Some rows of column j lose their products with row j, and are divided by the pivot.
template <int kRows, class N, class V>
NYBBLE_INLINE void finish_rows(const Matrix<N>& a, int64_t first, int64_t j, V inverse) {
  N rests[kRows];
  NYBBLE_UNROLL
  for (int r = 0; r < kRows; ++r) rests[r] = a(first + r, j);
  for (int64_t k = 0; k < j; ++k) {
    const N factor = conjugate_if(true, a(j, k));
    NYBBLE_UNROLL
    for (int r = 0; r < kRows; ++r) rests[r] = less_product(rests[r], a(first + r, k), factor);
  }
  NYBBLE_UNROLL
  for (int r = 0; r < kRows; ++r) a(first + r, j) = scaled(rests[r], inverse);
}

template <class N>
void factor_cholesky(const Matrix<N> a) {
  using V = decltype(real_part(N()));
  const V nan = filled<V>(std::numeric_limits<double>::quiet_NaN());
  for (int64_t j = 0; j < a.rows; ++j) {
    N rest = a(j, j);
    for (int64_t k = 0; k < j; ++k) rest = less_product(rest, a(j, k), conjugate_if(true, a(j, k)));
    const V pivot = square_root(chosen(real_part(rest) > 0, real_part(rest), nan));
    set_real(a(j, j), pivot);
    const V inverse = 1 / pivot;
    int64_t i = j + 1;
    for (; i + 4 <= a.rows; i += 4) finish_rows<4>(a, i, j, inverse);
    for (; i < a.rows; ++i) finish_rows<1>(a, i, j, inverse);
  }
}

// Several rows go together, so that none waits for its last product.
template <int kRows, int kColumns, class A, class N>
NYBBLE_INLINE void substitute_rows(const Matrix<A>& a, bool unit_diagonal, N* x, int64_t step,
                                   int64_t first) {
  N rests[kRows][kColumns];
  const auto at = [&](int row, int64_t column) __attribute__((always_inline)) {
    return spread_like(N(), conjugate_if(a.conjugated, a(first + row, column)));
  };
  const auto subtract = [&](int row, int64_t k, const N* solved) __attribute__((always_inline)) {
    const N factor = at(row, k);
    NYBBLE_UNROLL
    for (int c = 0; c < kColumns; ++c)
      rests[row][c] = less_product(rests[row][c], factor, solved[c]);
  };
  NYBBLE_UNROLL
  for (int i = 0; i < kRows * kColumns; ++i)
    rests[i / kColumns][i % kColumns] = x[(first + i / kColumns) * step + i % kColumns];
  for (int64_t k = 0; k < first; ++k) {
    NYBBLE_UNROLL
    for (int r = 0; r < kRows; ++r) subtract(r, k, x + k * step);
  }
  NYBBLE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    NYBBLE_UNROLL
    for (int k = 0; k < r; ++k) subtract(r, first + k, rests[k]);
    NYBBLE_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      if (!unit_diagonal) rests[r][c] = quotient(rests[r][c], at(r, first + r));
      x[(first + r) * step + c] = rests[r][c];
    }
  }
}

// For neighbouring columns, whose rows are `step` apart.
template <int kColumns = 1, class A, class N>
NYBBLE_INLINE void substitute(Matrix<A> a, bool lower, bool unit_diagonal, N* x, int64_t step) {
  if (!lower) {
    a.data = &a(a.rows - 1, a.rows - 1);
    x += (a.rows - 1) * step;
    a.row_stride = -a.row_stride;
    a.column_stride = -a.column_stride;
    step = -step;
  }
  constexpr int kRows = kColumns == 1 ? 6 : 2;
  int64_t i = 0;
  for (; i + kRows <= a.rows; i += kRows)
    substitute_rows<kRows, kColumns>(a, unit_diagonal, x, step, i);
  for (; i < a.rows; ++i) substitute_rows<1, kColumns>(a, unit_diagonal, x, step, i);
}

template <class N>
void factor_lu(N* data, int64_t order) {
  using V = decltype(real_part(N()));
  N* const pivots = data + order * order;
  V first_zero{};
  for (int64_t k = 0; k < order; ++k) {
    N* const top = data + k * order;
    V largest = magnitude(top[k]);
    V pivot = filled<V>(static_cast<double>(k + 1));
    for (int64_t i = k + 1; i < order; ++i) {
      const V size = magnitude(data[i * order + k]);
      pivot = chosen(size > largest, filled<V>(static_cast<double>(i + 1)), pivot);
      largest = chosen(size > largest, size, largest);
    }
    set_real(pivots[k], pivot);
    for (int64_t i = k + 1; i < order; ++i) {
      const auto swaps = pivot == filled<V>(static_cast<double>(i + 1));
      N* const row = data + i * order;
      for (int64_t j = any(swaps) ? 0 : order; j < order; ++j) {
        const N old = top[j];
        top[j] = chosen(swaps, row[j], old);
        row[j] = chosen(swaps, old, row[j]);
      }
    }
    first_zero =
        chosen(first_zero == 0 && largest == 0, filled<V>(static_cast<double>(k + 1)), first_zero);
    for (int64_t i = k + 1; i < order; ++i) {
      N* __restrict const row = data + i * order;
      const N factor = row[k] = chosen(largest == 0, row[k], quotient(row[k], top[k]));
      for (int64_t j = k + 1; j < order; ++j) row[j] = less_product(row[j], factor, top[j]);
    }
  }
  set_real(pivots[order], first_zero);
}

// Up to a vector's worth of arrays that are `step` apart, with one in each lane.
template <class T>
class Lanes {
 public:
  using Real = RealOf<T>;
  static constexpr int kCount = kLanes<Real>;
  // With fewer arrays, moving them costs more than it saves.
  static constexpr int kLeast = std::max(kCount / 2, 2);

  explicit Lanes(int64_t size) : scratch_((size * kParts + kCount) * kCount) {}
  Many<T>* data() const { return reinterpret_cast<Many<T>*>(scratch_.data()); }

  // Spare lanes repeat the last array.
  void read(const T* first, int64_t size, int64_t step, int64_t count) const {
    for (int64_t done = 0; done < size * kParts; done += kCount) {
      const int left = static_cast<int>(std::min<int64_t>(size * kParts - done, kCount));
      Vec<Real> square[kCount];
      NYBBLE_UNROLL
      for (int lane = 0; lane < kCount; ++lane) {
        const T* array = first + std::min<int64_t>(lane, count - 1) * step;
        const Real* from = reinterpret_cast<const Real*>(array) + done;
        square[lane] = left == kCount ? load(from) : load_first(from, left);
      }
      transpose(square);
      std::memcpy(scratch_.data() + done * kCount, square, sizeof square);
    }
  }

  void write(T* first, int64_t size, int64_t step, int64_t count) const {
    for (int64_t done = 0; done < size * kParts; done += kCount) {
      const int left = static_cast<int>(std::min<int64_t>(size * kParts - done, kCount));
      Vec<Real> square[kCount];
      std::memcpy(square, scratch_.data() + done * kCount, sizeof square);
      transpose(square);
      for (int lane = 0; lane < count; ++lane) {
        Real* to = reinterpret_cast<Real*>(first + lane * step) + done;
        left == kCount ? store(to, square[lane]) : store_first(to, square[lane], left);
      }
    }
  }

  // The same for the columns of a matrix, however it lies.
  template <bool kReads>
  void move_columns(const Matrix<T>& x, int64_t count) const {
    if (x.row_stride == 1) {
      return kReads ? read(x.data, x.rows, x.column_stride, count)
                    : write(x.data, x.rows, x.column_stride, count);
    }
    const auto move = [](Real* own, Real* other, int64_t length) {
      std::memcpy(kReads ? own : other, kReads ? other : own, length * sizeof(Real));
    };
    for (int64_t i = 0; i < x.rows; ++i) {
      Real* const own = scratch_.data() + i * kParts * kCount;
      if (kParts == 1 && x.column_stride == 1 && count == kCount) {
        move(own, reinterpret_cast<Real*>(&x(i, 0)), kCount);
        continue;
      }
      for (int lane = 0; lane < (kReads ? kCount : count); ++lane) {
        auto* const other = reinterpret_cast<Real*>(&x(i, std::min<int64_t>(lane, count - 1)));
        for (int part = 0; part < kParts; ++part) move(own + part * kCount + lane, other + part, 1);
      }
    }
  }

 private:
  static constexpr int kParts = kIsComplex<T> ? 2 : 1;

  Scratch<Real> scratch_;
};

// Calls `together` for each group of lanes, and `alone` for each of the few that remain.
template <class T, class Together, class Alone>
NYBBLE_INLINE void in_groups(int64_t count, const Together& together, const Alone& alone) {
  int64_t first = 0;
  for (; count - first >= Lanes<T>::kLeast; first += Lanes<T>::kCount)
    together(first, std::min<int64_t>(count - first, Lanes<T>::kCount));
  for (; first < count; ++first) alone(first);
}

template <class T>
void cholesky(const Matrix<T>& a, int64_t count) {
  const int64_t size = a.rows * a.rows;
  const auto together = [&](int64_t first, int64_t group) {
    const Lanes<T> lanes(size);
    lanes.read(a.data + first * size, size, size, group);
    factor_cholesky(held_at<Many<T>>(lanes.data(), a));
    lanes.write(a.data + first * size, size, size, group);
  };
  in_groups<T>(count, together,
               [&](int64_t index) { factor_cholesky(held_at<One<T>>(a.data + index * size, a)); });
}

// Several vectors of columns go together, so that none waits for a division. Gives the rest.
template <class T>
Matrix<T> solve_wide_blocks(const Triangle<T>& a, const Matrix<One<T>>& triangle, Matrix<T> x) {
  constexpr int kVectors = 4;
  constexpr int kWidth = kVectors * Lanes<T>::kCount;
  Many<T> block[kMostSmallOrder * kVectors];
  for (; x.column_stride == 1 && x.columns >= kWidth; x = x.from(0, kWidth)) {
    for (int64_t i = 0; i < x.rows; ++i)
      std::memcpy(block + i * kVectors, &x(i, 0), kWidth * sizeof(T));
    substitute<kVectors>(triangle, a.lower, a.unit_diagonal, block, kVectors);
    for (int64_t i = 0; i < x.rows; ++i)
      std::memcpy(&x(i, 0), block + i * kVectors, kWidth * sizeof(T));
  }
  return x;
}

// The columns take the lanes.
template <class T>
void solve_one(const Triangle<T>& a, const Matrix<One<T>>& triangle, Matrix<T> x) {
  if constexpr (!kIsComplex<T>) x = solve_wide_blocks(a, triangle, x);
  const auto together = [&](int64_t first, int64_t group) {
    const Lanes<T> lanes(x.rows);
    lanes.template move_columns<true>(x.from(0, first), group);
    substitute(triangle, a.lower, a.unit_diagonal, lanes.data(), 1);
    lanes.template move_columns<false>(x.from(0, first), group);
  };
  in_groups<T>(x.columns, together, [&](int64_t j) {
    substitute(triangle, a.lower, a.unit_diagonal, reinterpret_cast<One<T>*>(&x(0, j)),
               x.row_stride);
  });
}

template <class T>
void solve(const Triangle<T>& a, const Matrix<T>& x, int64_t count) {
  const int64_t a_size = x.rows * x.rows;
  const int64_t x_size = x.rows * x.columns;
  const auto alone = [&](int64_t index) {
    solve_one(a, held_at<One<T>>(a.matrix.data + index * a_size, a.matrix),
              held_at<T>(x.data + index * x_size, x));
  };
  const auto together = [&](int64_t first, int64_t group) {
    if (x.columns > kMostSmallOrder) {
      for (int64_t index = first; index < first + group; ++index) alone(index);
      return;
    }
    const Lanes<T> triangles(a_size);
    const Lanes<T> sides(x_size);
    triangles.read(a.matrix.data + first * a_size, a_size, a_size, group);
    sides.read(x.data + first * x_size, x_size, x_size, group);
    for (int64_t j = 0; j < x.columns; ++j) {
      substitute(held_at<Many<T>>(triangles.data(), a.matrix), a.lower, a.unit_diagonal,
                 sides.data() + j * x.column_stride, x.row_stride);
    }
    sides.write(x.data + first * x_size, x_size, x_size, group);
  };
  in_groups<T>(count, together, alone);
}

template <class T>
void lu(const T* a, int64_t order, T* results, int64_t count) {
  const int64_t size = order * order;
  const int64_t result_size = lu_size(order);
  const auto together = [&](int64_t first, int64_t group) {
    const Lanes<T> lanes(result_size);
    lanes.read(a + first * size, size, size, group);
    factor_lu(lanes.data(), order);
    lanes.write(results + first * result_size, result_size, result_size, group);
  };
  in_groups<T>(count, together, [&](int64_t index) {
    T* const result = results + index * result_size;
    std::copy_n(a + index * size, size, result);
    factor_lu(reinterpret_cast<One<T>*>(result), order);
  });
}

}  // namespace

template <class T>
const SmallKernels<T>& small_kernels() {
  static constexpr SmallKernels<T> kKernels{cholesky<T>, solve<T>, lu<T>};
  return kKernels;
}

template const SmallKernels<float>& small_kernels();
template const SmallKernels<double>& small_kernels();
template const SmallKernels<std::complex<float>>& small_kernels();
template const SmallKernels<std::complex<double>>& small_kernels();

NYBBLE_SIMD_END
