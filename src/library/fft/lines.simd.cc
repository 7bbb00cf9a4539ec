#include "library/fft/lines.h"

#include <algorithm>
#include <numbers>

#include "base/memory.h"
#include "library/simd/vector.h"

NYBBLE_SIMD_BEGIN
namespace {

template <int N, int kFirst>
struct Zipped {
  static constexpr int lane(int i) { return kFirst + i / 2 + i % 2 * N; }
};

// One complex number in each lane.
template <class T>
struct Split {
  using V = Vec<T>;
  static constexpr int kWidth = kLanes<T>;
  V re;
  V im;

  NYBBLE_INLINE static Split repeat(const std::complex<T>& z) {
    return {splat(z.real()), splat(z.imag())};
  }
  NYBBLE_INLINE static Split read(const std::complex<T>* from, int count = kWidth) {
    const T* parts = reinterpret_cast<const T*>(from);
    const bool whole = count == kWidth;
    const V low = whole ? load(parts) : load_first(parts, std::min(2 * count, +kWidth));
    const V high =
        whole ? load(parts + kWidth) : load_first(parts + kWidth, std::max(2 * count - kWidth, 0));
    return {shuffle<LanesFrom<0, 2>>(low, high), shuffle<LanesFrom<1, 2>>(low, high)};
  }
  NYBBLE_INLINE void write(std::complex<T>* to, int count = kWidth) const {
    T* parts = reinterpret_cast<T*>(to);
    const V low = shuffle<Zipped<kWidth, 0>>(re, im);
    const V high = shuffle<Zipped<kWidth, kWidth / 2>>(re, im);
    if (count == kWidth) {
      store(parts, low);
      store(parts + kWidth, high);
    } else {
      store_first(parts, low, std::min(2 * count, +kWidth));
      store_first(parts + kWidth, high, std::max(2 * count - kWidth, 0));
    }
  }

  NYBBLE_INLINE Split operator+(const Split& z) const { return {re + z.re, im + z.im}; }
  NYBBLE_INLINE Split operator-(const Split& z) const { return {re - z.re, im - z.im}; }
  NYBBLE_INLINE Split operator*(const Split& z) const {
    return {multiply_add(re, z.re, -(im * z.im)), multiply_add(re, z.im, im * z.re)};
  }
  NYBBLE_INLINE Split scaled(T real, T imaginary) const { return {re * real, im * imaginary}; }
  NYBBLE_INLINE Split plus_scaled(const Split& z, T factor) const {
    return {multiply_add(z.re, splat(factor), re), multiply_add(z.im, splat(factor), im)};
  }
  NYBBLE_INLINE Split conjugate() const { return {re, -im}; }
  NYBBLE_INLINE Split times_minus_i() const { return {im, -re}; }
  NYBBLE_INLINE Split reversed() const {
    using Backwards = LanesFrom<kWidth - 1, -1>;
    return {shuffle<Backwards>(re, re), shuffle<Backwards>(im, im)};
  }
};

// The transform of a[0], a[kStep], ... for a length of 1, 2, 4 or 8.
template <int kRadix, int kStep = 1, class T>
NYBBLE_INLINE void even_butterfly(const Split<T>* a, Split<T>* out) {
  if constexpr (kRadix == 1) {
    out[0] = a[0];
  } else {
    constexpr int kHalf = kRadix / 2;
    constexpr T kDiagonal = std::numbers::sqrt2_v<T> / 2;
    Split<T> even[kHalf];
    Split<T> odd[kHalf];
    even_butterfly<kHalf, 2 * kStep>(a, even);
    even_butterfly<kHalf, 2 * kStep>(a + kStep, odd);
    NYBBLE_UNROLL
    for (int k = 0; k < kHalf; ++k) {
      const int eighths = 8 * k / kRadix;
      const Split<T> turned = eighths >= 2 ? odd[k].times_minus_i() : odd[k];
      if (eighths % 2 == 0) {
        out[k] = even[k] + turned;
        out[k + kHalf] = even[k] - turned;
      } else {
        out[k] = even[k].plus_scaled(turned + turned.times_minus_i(), kDiagonal);
        out[k + kHalf] = even[k].plus_scaled(turned + turned.times_minus_i(), -kDiagonal);
      }
    }
  }
}

// Pairs each element with its mirror image, which halves the work. Overwrites `a`.
template <class T>
NYBBLE_INLINE void odd_butterfly(int radix, const std::complex<T>* roots, Split<T>* a,
                                 Split<T>* out) {
  out[0] = a[0];
  for (int j = 1; j <= radix / 2; ++j) {
    const Split<T> sum = a[j] + a[radix - j];
    a[radix - j] = (a[j] - a[radix - j]).times_minus_i();
    a[j] = sum;
    out[0] = out[0] + sum;
  }
  for (int k = 1; k <= radix / 2; ++k) {
    Split<T> cosines = a[0];
    Split<T> sines = {};
    for (int j = 1, power = k; j <= radix / 2; ++j, power += power + k < radix ? k : k - radix) {
      cosines = cosines.plus_scaled(a[j], roots[power].real());
      sines = sines.plus_scaled(a[radix - j], roots[power].imag());
    }
    out[k] = cosines - sines;
    out[radix - k] = cosines + sines;
  }
}

// `done` is the product of the earlier radices. A kRadix of 0 stands for any odd one.
template <int kRadix, class T>
void run_pass(const FftPass<T>& pass, int64_t length, int64_t done, const Split<T>* __restrict from,
              Split<T>* __restrict to) {
  constexpr int kMost = kRadix == 0 ? kMaxRadix : kRadix;
  const int radix = kRadix == 0 ? pass.radix : kRadix;
  const int64_t spacing = length / radix;
  const std::complex<T>* twiddles = pass.twiddles.data();
  for (int64_t group = 0; group < spacing; group += done, twiddles += radix - 1) {
    for (int64_t i = 0; i < done; ++i) {
      Split<T> a[kMost];
      Split<T> b[kMost];
      for (int j = 0; j < radix; ++j) a[j] = from[group + i + j * spacing];
      if constexpr (kRadix > 0 && kRadix % 2 == 0) {
        even_butterfly<kRadix>(a, b);
      } else {
        odd_butterfly(radix, pass.roots.data(), a, b);
      }
      Split<T>* out = to + group * radix + i;
      out[0] = b[0];
      if (group == 0) {
        for (int k = 1; k < radix; ++k) out[k * done] = b[k];
      } else {
        for (int k = 1; k < radix; ++k) out[k * done] = b[k] * Split<T>::repeat(twiddles[k - 1]);
      }
    }
  }
}

template <class T>
auto pass_function(int radix) {
  switch (radix) {
    case 2:
      return run_pass<2, T>;
    case 3:
      return run_pass<3, T>;
    case 4:
      return run_pass<4, T>;
    case 5:
      return run_pass<5, T>;
    case 8:
      return run_pass<8, T>;
    default:
      return run_pass<0, T>;
  }
}

// An inverse transform is a forward one between two conjugations, hence `sign` here and below.
template <class T>
void read_lines(Lines<const std::complex<T>> from, int count, int64_t length, T sign,
                Split<T>* to) {
  constexpr int kWidth = kLanes<T>;
  if (from.line_stride == 1) {
    for (int64_t i = 0; i < length; ++i) {
      to[i] = Split<T>::read(from.data + i * from.stride, count).scaled(1, sign);
    }
    return;
  }
  for (int64_t i = 0; i < length; i += kWidth / 2) {
    const int parts = std::min<int64_t>(kWidth, 2 * (length - i));
    Vec<T> square[kWidth];
    NYBBLE_UNROLL
    for (int line = 0; line < kWidth; ++line) {
      const auto* start =
          reinterpret_cast<const T*>(from.data + std::min(line, count - 1) * from.line_stride + i);
      square[line] = parts == kWidth ? load(start) : load_first(start, parts);
    }
    transpose(square);
    NYBBLE_UNROLL
    for (int j = 0; j < kWidth / 2; ++j) to[i + j] = {square[2 * j], square[2 * j + 1] * sign};
  }
}

template <class T>
void write_lines(const Split<T>* from, int count, int64_t length, T scale, T sign,
                 Lines<std::complex<T>> to) {
  constexpr int kWidth = kLanes<T>;
  if (to.line_stride == 1) {
    for (int64_t i = 0; i < length; ++i) {
      from[i].scaled(scale, scale * sign).write(to.data + i * to.stride, count);
    }
    return;
  }
  for (int64_t i = 0; i < length; i += kWidth / 2) {
    const int parts = std::min<int64_t>(kWidth, 2 * (length - i));
    Vec<T> square[kWidth];
    NYBBLE_UNROLL
    for (int j = 0; j < kWidth / 2; ++j) {
      const Split<T> z = from[std::min(i + j, length - 1)].scaled(scale, scale * sign);
      square[2 * j] = z.re;
      square[2 * j + 1] = z.im;
    }
    transpose(square);
    T* start = reinterpret_cast<T*>(to.data + i);
    if (count == kWidth && parts == kWidth) {
      NYBBLE_UNROLL
      for (int line = 0; line < kWidth; ++line)
        store(start + 2 * line * to.line_stride, square[line]);
    } else {
      for (int line = 0; line < count; ++line) {
        store_first(start + 2 * line * to.line_stride, square[line], parts);
      }
    }
  }
}

template <class T>
void apply_twiddles(const FftPasses<T>& plan, int64_t group, Split<T>* values) {
  const T* of_lane = plan.lane_twiddles.data();
  const std::complex<T>* of_group = plan.group_twiddles.data() + group * plan.length;
  for (int64_t k = 1; k < plan.length; ++k) {
    const Split<T> lanes = {load(of_lane + 2 * k * kLanes<T>),
                            load(of_lane + (2 * k + 1) * kLanes<T>)};
    values[k] = values[k] * (lanes * Split<T>::repeat(of_group[k]));
  }
}

}  // namespace

template <class T>
int FftSteps<T>::lanes() {
  return kLanes<T>;
}

template <class T>
void FftSteps<T>::transform(const FftPasses<T>& plan, const FftJob<T>& job, int64_t begin,
                            int64_t end) {
  // Room for read_lines() to round up, which also keeps the two halves in different cache sets.
  const int64_t room = plan.length + kLanes<T> / 2 + 1;
  constexpr int64_t kStackRoom = 16384 / sizeof(Split<T>);
  Split<T> on_stack[kStackRoom];
  const Memory on_heap =
      2 * room > kStackRoom ? Memory::allocate(2 * room * sizeof(Split<T>)) : Memory();
  Split<T>* values = on_heap ? on_heap.as<Split<T>>() : on_stack;
  Split<T>* spare = values + room;
  const T sign = job.inverse ? -1 : 1;
  for (int64_t line = begin; line < end; line += kLanes<T>) {
    const int count = std::min<int64_t>(kLanes<T>, end - line);
    read_lines(job.from.from_line(line), count, plan.length, sign, values);
    int64_t done = 1;
    for (const FftPass<T>& pass : plan.passes) {
      pass_function<T>(pass.radix)(pass, plan.length, done, values, spare);
      std::swap(values, spare);
      done *= pass.radix;
    }
    if (!plan.lane_twiddles.empty()) apply_twiddles(plan, line / kLanes<T>, values);
    write_lines(values, count, plan.length, job.scale, sign, job.to.from_line(line));
  }
}

template <class T>
void FftSteps<T>::multiply(const std::complex<T>* a, const std::complex<T>* b, bool conjugate,
                           std::complex<T>* out, int64_t count) {
  const T sign = conjugate ? -1 : 1;
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    const int some = std::min<int64_t>(kLanes<T>, count - i);
    (Split<T>::read(a + i, some) * Split<T>::read(b + i, some).scaled(1, sign))
        .write(out + i, some);
  }
}

template <class T>
void FftSteps<T>::untangle(const std::complex<T>* from, const std::complex<T>* twiddles,
                           bool inverse, std::complex<T>* to, int64_t half, int64_t begin,
                           int64_t end) {
  const T sign = inverse ? -1 : 1;
  for (int64_t k = begin; k < end;) {
    const bool whole = end - k >= kLanes<T>;
    const int count = whole ? kLanes<T> : 1;
    const int64_t mirror = half - k - (count - 1);
    const Split<T> a = Split<T>::read(from + k, count);
    const Split<T> b =
        (whole ? Split<T>::read(from + mirror).reversed() : Split<T>::repeat(from[mirror]))
            .conjugate();
    const Split<T> even = (a + b).scaled(0.5, 0.5);
    const Split<T> odd = (a - b) * Split<T>::read(twiddles + k, count).scaled(1, sign);
    const Split<T> mirrored = (even - odd).conjugate();
    (even + odd).write(to + k, count);
    (whole ? mirrored.reversed() : mirrored).write(to + mirror, count);
    k += count;
  }
}

template struct FftSteps<float>;
template struct FftSteps<double>;

NYBBLE_SIMD_END
