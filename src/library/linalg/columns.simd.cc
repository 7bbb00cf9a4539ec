#include "library/linalg/columns.h"

#include "library/linalg/matrix.h"
#include "library/simd/vector.h"

NYBBLE_SIMD_BEGIN
namespace {

struct OtherPart {
  static constexpr int lane(int i) { return i ^ 1; }
};

// Interleaved complex numbers, times i.
template <class V>
NYBBLE_INLINE V rotated(V v) {
  V signs;
  NYBBLE_UNROLL
  for (int i = 0; i < kLanesOf<V>; ++i) signs[i] = i % 2 == 0 ? -1 : 1;
  return shuffle<OtherPart>(v, v) * signs;
}

template <class T>
T inner_product(const T* a, const T* b, int64_t count) {
  using Real = RealOf<T>;
  constexpr int kWidth = kLanes<Real>;
  const auto* left = reinterpret_cast<const Real*>(a);
  const auto* right = reinterpret_cast<const Real*>(b);
  count *= kIsComplex<T> ? 2 : 1;
  Vec<Real> re[2] = {};
  Vec<Real> im[2] = {};
  const auto add = [&](int sum, Vec<Real> x, Vec<Real> y) __attribute__((always_inline)) {
    re[sum] = multiply_add(x, y, re[sum]);
    if constexpr (kIsComplex<T>) im[sum] = multiply_add(rotated(x), y, im[sum]);
  };
  int64_t i = 0;
  for (; i + 2 * kWidth <= count; i += 2 * kWidth) {
    add(0, load(left + i), load(right + i));
    add(1, load(left + i + kWidth), load(right + i + kWidth));
  }
  if (i + kWidth <= count) {
    add(0, load(left + i), load(right + i));
    i += kWidth;
  }
  const auto rest = static_cast<int>(count - i);
  if (rest > 0) add(1, load_first(left + i, rest), load_first(right + i, rest));
  if constexpr (kIsComplex<T>) {
    return {sum_lanes(re[0] + re[1]), sum_lanes(im[0] + im[1])};
  } else {
    return sum_lanes(re[0] + re[1]);
  }
}

template <class T>
void scale(T factor, const T* a, bool adds, T* out, int64_t count) {
  using Real = RealOf<T>;
  constexpr int kWidth = kLanes<Real>;
  const auto* from = reinterpret_cast<const Real*>(a);
  auto* to = reinterpret_cast<Real*>(out);
  count *= kIsComplex<T> ? 2 : 1;
  const Vec<Real> re = splat(std::real(factor));
  const Vec<Real> im = splat(std::imag(factor));
  const auto result = [&](Vec<Real> x, Vec<Real> old) __attribute__((always_inline)) {
    const Vec<Real> sum = adds ? multiply_add(x, re, old) : x * re;
    return kIsComplex<T> ? multiply_add(rotated(x), im, sum) : sum;
  };
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth) store(to + i, result(load(from + i), load(to + i)));
  const auto rest = static_cast<int>(count - i);
  if (rest > 0)
    store_first(to + i, result(load_first(from + i, rest), load_first(to + i, rest)), rest);
}

}  // namespace

template <class T>
const ColumnKernels<T>& column_kernels() {
  static constexpr ColumnKernels<T> kKernels{inner_product<T>, scale<T>};
  return kKernels;
}

template const ColumnKernels<float>& column_kernels();
template const ColumnKernels<double>& column_kernels();
template const ColumnKernels<std::complex<float>>& column_kernels();
template const ColumnKernels<std::complex<double>>& column_kernels();

NYBBLE_SIMD_END
