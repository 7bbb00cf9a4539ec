#include "library/matmul/bytes/kernels.h"

#include <algorithm>
#include <array>

#include "library/matmul/bytes/step_pairs.h"
#include "library/simd/byte_products.h"

NYBBLE_SIMD_BEGIN
namespace {

// The baseline does as VNNI does, so that every machine tests that way too.
constexpr bool kTakesBytes = kHasByteDots || kVectorBytes == 16;
constexpr int kStepWords = kTakesBytes ? 1 : 2;
constexpr int kWordBytes = kStepBytes / kStepWords;
// sdot needs a register for each row's factors.
constexpr int kMostRows = kPairsSteps || (kHasByteDots && !kDotsAreSigned) ? 6 : 4;
constexpr int kVectors = kRegisters / 8;
constexpr int kWordLanes = kLanes<uint32_t>;
constexpr int kWidth = kVectors * kWordLanes;
constexpr uint32_t kMoves = 0x80808080;

using Words = Vec<uint32_t>;

// Zen 3 is a sixth faster with the instructions in the order in which they are written.
[[maybe_unused]] NYBBLE_INLINE Words sum_of_halves(Words a, Words b) {
  return in_order(as<Words>(as<Vec<uint16_t>>(a) + as<Vec<uint16_t>>(b)));
}

NYBBLE_INLINE Words add_step(Words sums, const Words* lhs, const Words* rhs) {
  if constexpr (kTakesBytes) {
    return add_exact_byte_products(sums, lhs[0], rhs[0]);
  } else {
    const Words first = sum_of_halves(lhs[0], rhs[kStepWords - 1]);
    const Words second = sum_of_halves(lhs[kStepWords - 1], rhs[0]);
    return in_order(sums + in_order(half_products(first, second)));
  }
}

constexpr bool is_moved(bool is_signed, bool is_lhs) {
  return is_signed != (!is_lhs || kDotsAreSigned);
}

// Those past `count` are zero.
template <int N, bool kMoved>
NYBBLE_INLINE Vec<uint8_t, N> load_bytes(const uint8_t* from, int64_t count) {
  constexpr uint8_t kFlip = kTakesBytes && kMoved ? 0x80 : 0;
  if (count >= N) [[likely]]
    return load_as<Vec<uint8_t, N>>(from) ^ kFlip;
  uint8_t bytes[N] = {};
  for (int i = 0; i < count; ++i) bytes[i] = from[i] ^ kFlip;
  return load_as<Vec<uint8_t, N>>(bytes);
}

template <bool kIsSigned, class Bytes>
NYBBLE_INLINE auto as_words(Bytes bytes) {
  if constexpr (kTakesBytes) {
    return bytes;
  } else {
    return convert<int16_t>(
        as<Vec<std::conditional_t<kIsSigned, int8_t, uint8_t>, sizeof bytes>>(bytes));
  }
}

template <bool kIsSigned, bool kIsLhs>
void pack_lines_as(const ByteLines from, uint32_t* out, int64_t stride) {
  constexpr int kBytes = kWordBytes * kWordLanes;
  constexpr int kLinesAhead = 4;
  for (int64_t line = 0; line < from.lines; ++line, out += stride) {
    const uint8_t* data = from.data + line * from.stride;
    for (int64_t k = 0; k < from.length; k += kBytes) {
      __builtin_prefetch(data + k + kLinesAhead * from.stride);
      store(out + k / kWordBytes,
            as_words<kIsSigned>(
                load_bytes<kBytes, is_moved(kIsSigned, kIsLhs)>(data + k, from.length - k)));
    }
  }
}

void pack_lines(const ByteLines& from, bool is_lhs, uint32_t* out, int64_t stride) {
  (from.is_signed
       ? (is_lhs ? pack_lines_as<true, true> : pack_lines_as<true, false>)
       : (is_lhs ? pack_lines_as<false, true> : pack_lines_as<false, false>))(from, out, stride);
}

template <int N, int kFirst>
struct InTurn {
  static constexpr int lane(int i) { return kFirst + i / 2 + i % 2 * N; }
};

// Two vectors of words, from a line for each byte of a word.
template <bool kIsSigned, class Bytes>
NYBBLE_INLINE void store_interleaved(uint32_t* out, const Bytes (&bytes)[kWordBytes]) {
  constexpr int kCount = 2 * kWordLanes;
  const auto store_both = [&](auto a, auto b) __attribute__((always_inline)) {
    store(out, as_words<kIsSigned>(shuffle<InTurn<kCount, 0>>(a, b)));
    store(out + kWordLanes, as_words<kIsSigned>(shuffle<InTurn<kCount, kWordLanes>>(a, b)));
  };
  if constexpr (kTakesBytes) {
    const auto pair = [&](int i) __attribute__((always_inline)) {
      return convert<uint16_t>(bytes[i]) | convert<uint16_t>(bytes[i + 1]) << 8;
    };
    store_both(pair(0), pair(kWordBytes - 2));
  } else {
    store_both(bytes[0], bytes[1]);
  }
}

template <bool kIsSigned>
void pack_panels_as(const ByteLines from, uint32_t* out, int64_t panel_stride) {
  constexpr int kCount = 2 * kWordLanes;
  for (int64_t k = 0; k < round_up(from.lines, kStepBytes); k += kWordBytes, out += kWidth) {
    const uint8_t* lines[kWordBytes];
    NYBBLE_UNROLL
    for (int i = 0; i < kWordBytes; ++i)
      lines[i] = from.data + std::min(k + i, from.lines - 1) * from.stride;
    uint32_t* panel = out;
    int64_t first = 0;
    const auto pack_panel = [&](bool is_whole) __attribute__((always_inline)) {
      NYBBLE_UNROLL
      for (int j = 0; j < kWidth; j += kCount) {
        Vec<uint8_t, kCount> bytes[kWordBytes];
        NYBBLE_UNROLL
        for (int i = 0; i < kWordBytes; ++i) {
          const int64_t left = is_whole ? kCount : k + i < from.lines ? from.length - first - j : 0;
          bytes[i] = load_bytes<kCount, !kIsSigned>(lines[i] + first + j, left);
        }
        store_interleaved<kIsSigned>(panel + j, bytes);
      }
      first += kWidth;
      panel += panel_stride;
    };
    const int64_t whole = k + kWordBytes <= from.lines ? from.length : 0;
    while (first + kWidth <= whole) pack_panel(true);
    while (first < from.length) pack_panel(false);
  }
}

void pack_panels(const ByteLines& from, uint32_t* out, int64_t panel_stride) {
  (from.is_signed ? pack_panels_as<true> : pack_panels_as<false>)(from, out, panel_stride);
}

// What a row of zeros would give.
void find_column_excess(const ByteProduct& product) {
  const Words zero = splat(is_moved(product.is_lhs_signed, true) ? kMoves : 0);
  const int64_t words = ceil_div(product.depth, kStepBytes) * kStepWords;
  for (int64_t j = 0; j < product.columns; j += kWidth) {
    const uint32_t* rhs = product.rhs + j / kWidth * product.panel_stride;
    Words sums[kVectors] = {};
    for (int64_t k = 0; k < words; k += kStepWords) {
      NYBBLE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const uint32_t* from = rhs + k * kWidth + v * kWordLanes;
        const Words last = load(from + (kStepWords - 1) * kWidth);
        sums[v] = kTakesBytes ? add_exact_byte_products(sums[v], zero, last)
                              : sums[v] + half_products(load(from), last);
      }
    }
    NYBBLE_UNROLL
    for (int v = 0; v < kVectors; ++v) store(product.column_excess + j + v * kWordLanes, sums[v]);
  }
}

void finish_panels(const ByteProduct& product) {
  find_column_excess(product);
  if constexpr (kPairsSteps) {
    for (int64_t j = 0; j < product.columns; j += kWidth)
      pair_steps<kVectors>(product.rhs + j / kWidth * product.panel_stride,
                           ceil_div(product.depth, kStepBytes));
  }
}

struct OtherWordOfStep {
  static constexpr int lane(int i) { return i ^ 1; }
};

// What a column of zeros would give, less its own excess.
uint32_t excess_of_row(const ByteProduct& product, const uint32_t* row) {
  if (kTakesBytes && product.is_rhs_signed) return 0;
  Words sums{};
  for (int64_t k = 0; k * kWordBytes < product.depth; k += kWordLanes) {
    const Words words = load(row + k);
    sums = kTakesBytes ? add_exact_byte_products(sums, words, splat(kMoves))
                       : sums + half_products(words, shuffle<OtherWordOfStep>(words, words));
  }
  if constexpr (kTakesBytes) {
    const int64_t move = !is_moved(product.is_lhs_signed, true) ? 0 : kDotsAreSigned ? -128 : 128;
    return sum_lanes(sums) + 128 * move * product.depth;
  }
  return sum_lanes(shuffle<LanesFrom<0, 2>, kWordLanes / 2>(sums, sums));
}

template <int kRows>
[[gnu::noinline]] void multiply_tile(ByteProduct& product, const uint32_t* row_excess, int64_t row,
                                     int64_t column) {
  const int64_t lhs_stride = product.lhs_stride;
  const int64_t out_stride = product.out_stride;
  const uint32_t* lhs = product.lhs + row * lhs_stride;
  const uint32_t* rhs = product.rhs + column / kWidth * product.panel_stride;
  uint32_t* out = product.out + row * out_stride + column;
  Words sums[kRows][kVectors];
  NYBBLE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    __builtin_prefetch(out + r * out_stride + kWidth - 1, 1);
    NYBBLE_UNROLL
    for (int v = 0; v < kVectors; ++v)
      sums[r][v] = 0U - row_excess[r] - load(product.column_excess + column + v * kWordLanes);
  }
  const auto step = [&](const auto& factor) __attribute__((always_inline)) {
    Words columns[kVectors][kStepWords];
    NYBBLE_UNROLL
    for (int i = 0; i < kVectors * kStepWords; ++i)
      columns[i % kVectors][i / kVectors] = in_order(load(rhs + i * kWordLanes));
    NYBBLE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      Words factors[kStepWords];
      NYBBLE_UNROLL
      for (int w = 0; w < kStepWords; ++w) factors[w] = in_order(factor(lhs + r * lhs_stride, w));
      NYBBLE_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = add_step(sums[r][v], factors, columns[v]);
    }
    rhs += kStepWords * kWidth;
  };
  Lookahead ahead = product.ahead;
  int64_t left = ceil_div(product.depth, kStepBytes);
  if constexpr (kPairsSteps) {
    add_step_pairs(sums, lhs, lhs_stride, rhs, left / 2, ahead);
    lhs += left / 2 * 2;
    rhs += left / 2 * 2 * kWidth;
    left %= 2;
  }
  for (; left >= kStepsPerFetch; left -= kStepsPerFetch, lhs += kStepsPerFetch * kStepWords) {
    ahead.fetch<1>();
    NYBBLE_UNROLL
    for (int i = 0; i < kStepsPerFetch; ++i) {
      step([&](const uint32_t* words, int w)
               __attribute__((always_inline)) { return splat_word(words, i * kStepWords + w); });
    }
  }
  for (; left > 0; --left, lhs += kStepWords)
    step([](const uint32_t* words, int w)
             __attribute__((always_inline)) { return splat(words[w]); });
  product.ahead = ahead;

  const ResultMode mode = product.mode;
  const int64_t columns = std::min<int64_t>(product.columns - column, kWidth);
  const bool is_direct = columns == kWidth && mode != ResultMode::Subtract;
  uint32_t tile[kRows][kWidth];
  NYBBLE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    NYBBLE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      uint32_t* to = (is_direct ? out + r * out_stride : tile[r]) + v * kWordLanes;
      store(to, is_direct && mode == ResultMode::Add ? sums[r][v] + load(to) : sums[r][v]);
    }
  }
  for (int r = 0; !is_direct && r < kRows; ++r) {
    for (int j = 0; j < columns; ++j) update(out[r * out_stride + j], tile[r][j], mode);
  }
}

template <int... kLess>
constexpr auto tiles_by_rows(std::integer_sequence<int, kLess...>) {
  return std::array{multiply_tile<kLess + 1>...};
}

void multiply(ByteProduct& product) {
  static constexpr auto kByRows = tiles_by_rows(std::make_integer_sequence<int, kMostRows>());
  uint32_t excess[kMostRows];
  product.ahead.limit_pace(1);
  for (int64_t row = 0; row < product.rows; row += kMostRows) {
    const int64_t rows = std::min<int64_t>(product.rows - row, kMostRows);
    for (int r = 0; r < rows; ++r)
      excess[r] = excess_of_row(product, product.lhs + (row + r) * product.lhs_stride);
    for (int64_t j = 0; j < product.columns; j += kWidth)
      kByRows[rows - 1](product, excess, row, j);
  }
}

}  // namespace

const ByteKernels& byte_kernels() {
  constexpr double kStepCycles = kPairsSteps ? 0.3 : kHasByteDots ? 0.55 : 1.2;
  static constexpr ByteKernels kKernels{
      kStepWords, kMostRows,   kWidth,        kStepCycles / kWordLanes,
      pack_lines, pack_panels, finish_panels, multiply};
  return kKernels;
}

NYBBLE_SIMD_END
