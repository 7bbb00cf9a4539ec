#include "library/matmul/bf16_pairs/kernels.h"

#include <algorithm>
#include <array>

#include "library/matmul/dense/kernels.h"
#include "library/simd/vector.h"

NYBBLE_SIMD_BEGIN
#if defined(NYBBLE_BF16)
namespace {

using Floats = Vec<float>;
using Words = Vec<uint32_t>;
using Halves = Vec<uint16_t>;
constexpr int kWordLanes = kLanes<uint32_t>;
constexpr int kVectors = 4;
constexpr int kWidth = kVectors * kWordLanes;

class LeastExponent {
 public:
  NYBBLE_INLINE Halves note(Halves numbers) {
    const Halves sizes = numbers + numbers - 1;  // Without the sign, and zero becomes the greatest.
    least_ = sizes < least_ ? sizes : least_;
    return numbers;
  }

  NYBBLE_INLINE int value() const {
    uint16_t least = UINT16_MAX;
    for (int i = 0; i < kLanes<uint16_t>; ++i) least = least_[i] < least ? least_[i] : least;
    return (least + 1) >> 8;
  }

 private:
  Halves least_ = ~Halves{};
};

int pack_lines(const HalfLines& shared, uint32_t* out, int64_t stride) {
  constexpr int kLinesAhead = 4;
  const HalfLines from = shared;  // Stores cannot alias a copy.
  LeastExponent exponent;
  for (int64_t line = 0; line < from.lines; ++line, out += stride) {
    const uint16_t* const data = from.data + line * from.stride;
    for (int64_t k = 0; k < from.length; k += kLanes<uint16_t>) {
      __builtin_prefetch(data + k + kLinesAhead * from.stride);
      store(out + k / 2, exponent.note(load_some(data + k, from.length - k)));
    }
  }
  return exponent.value();
}

template <int kFirst>
struct InTurn {
  static constexpr int lane(int i) { return kFirst + i / 2 + i % 2 * kLanes<uint16_t>; }
};

int pack_panels(const HalfLines& shared, uint32_t* out, int64_t panel_stride) {
  const HalfLines from = shared;
  LeastExponent exponent;
  for (int64_t k = 0; k < from.lines; k += 2, out += kWidth) {
    const uint16_t* const line = from.data + k * from.stride;
    const int64_t second_length = k + 1 < from.lines ? from.length : 0;
    for (int64_t j = 0; j < from.length; j += kLanes<uint16_t>) {
      const Halves first = exponent.note(load_some(line + j, from.length - j));
      const Halves second = exponent.note(load_some(line + from.stride + j, second_length - j));
      uint32_t* const to = out + j / kWidth * panel_stride + j % kWidth;
      store(to, shuffle<InTurn<0>>(first, second));
      store(to + kWordLanes, shuffle<InTurn<kWordLanes>>(first, second));
    }
  }
  return exponent.value();
}

template <bool kMayUnderflow>
NYBBLE_INLINE Floats add_pairs(Floats sums, Words a, Words b) {
  if constexpr (!kMayUnderflow) return _mm512_dpbf16_ps(sums, as<__m512bh>(a), as<__m512bh>(b));
  sums = multiply_add(as<Floats>(a & 0xffff0000), as<Floats>(b & 0xffff0000), sums);
  return multiply_add(as<Floats>(a << 16), as<Floats>(b << 16), sums);
}

// It takes `kSome` vectors of a panel, from `column` on.
template <int kRows, int kSome, bool kMayUnderflow>
[[gnu::noinline]] void multiply_tile(PairProduct& product, int64_t row, int64_t column) {
  const int64_t lhs_stride = product.lhs_stride;
  const int64_t lhs_step = product.lhs_step;
  const int64_t out_stride = product.out_stride;
  const uint32_t* lhs = product.lhs + row * lhs_stride;
  const uint32_t* rhs = product.rhs + column / kWidth * product.panel_stride + column % kWidth;
  float* const out = product.out + row * out_stride + column;
  Floats sums[kRows][kSome] = {};
  NYBBLE_UNROLL
  for (int r = 0; r < kRows; ++r) __builtin_prefetch(out + r * out_stride, 1);
  const auto step = [&]() __attribute__((always_inline)) {
    Words columns[kSome];
    NYBBLE_UNROLL
    for (int v = 0; v < kSome; ++v) {
      __builtin_prefetch(rhs + v * kWordLanes + 8 * kWidth);
      columns[v] = load(rhs + v * kWordLanes);
    }
    NYBBLE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Words factor = splat(lhs[r * lhs_stride]);
      NYBBLE_UNROLL
      for (int v = 0; v < kSome; ++v)
        sums[r][v] = add_pairs<kMayUnderflow>(sums[r][v], factor, columns[v]);
    }
    lhs = opaque_scalar(lhs + lhs_step);
    rhs += kWidth;
  };
  Lookahead ahead = product.ahead;
  int64_t left = product.pairs;
  for (; left >= kStepsPerFetch; left -= kStepsPerFetch) {
    ahead.fetch<2>();
    NYBBLE_UNROLL
    for (int i = 0; i < kStepsPerFetch; ++i) step();
  }
  for (; left > 0; --left) step();
  product.ahead = ahead;

  const bool stores = product.mode == ResultMode::Store;
  const Floats sign = splat(product.mode == ResultMode::Subtract ? -1.0F : 1.0F);
  const int64_t columns = product.columns - column;
  NYBBLE_UNROLL
  for (int v = 0; v < kSome; ++v) {
    const int count =
        static_cast<int>(std::clamp<int64_t>(columns - v * kWordLanes, 0, kWordLanes));
    NYBBLE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      float* const to = out + r * out_stride + v * kWordLanes;
      store_first(to, stores ? sums[r][v] : multiply_add(sums[r][v], sign, load_first(to, count)),
                  count);
    }
  }
}

template <int kSome, bool kMayUnderflow, int... kLess>
constexpr auto tiles_by_rows(std::integer_sequence<int, kLess...>) {
  return std::array{multiply_tile<kLess + 1, kSome, kMayUnderflow>...};
}

void multiply(PairProduct& product) {
  constexpr auto kEachCount = std::make_integer_sequence<int, kTileRows>();
  static constexpr auto kWhole = tiles_by_rows<kVectors, false>(kEachCount);
  static constexpr auto kHalf = tiles_by_rows<kVectors / 2, false>(kEachCount);
  // Unpacked halves need registers too.
  static constexpr auto kCareful = tiles_by_rows<kVectors / 2, true>(kEachCount);
  product.ahead.limit_pace(2);
  for (int64_t row = 0, rows = 0; row < product.rows; row += rows) {
    rows = next_tile_rows(product.rows - row);
    for (int64_t j = 0; j < product.columns;) {
      const bool is_whole = !product.may_underflow && product.columns - j > kWidth / 2;
      (is_whole ? kWhole : product.may_underflow ? kCareful : kHalf)[rows - 1](product, row, j);
      j += is_whole ? kWidth : kWidth / 2;
    }
  }
}

}  // namespace

const PairKernels* pair_kernels() {
  static constexpr PairKernels kKernels{kWidth, pack_lines, pack_panels, multiply};
  return &kKernels;
}
#else
const PairKernels* pair_kernels() { return nullptr; }
#endif
NYBBLE_SIMD_END
