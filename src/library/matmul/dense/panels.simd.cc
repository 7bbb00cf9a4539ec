#include "library/matmul/dense/panels.h"

#include "library/simd/vector.h"

NYBBLE_SIMD_BEGIN
namespace {

constexpr int kVectors = kRegisters / 8;
template <class T>
constexpr int kWidth = kVectors * kLanes<T>;
constexpr int kPanelLines = (kVectors * kVectorBytes + 63) / 64;
// Keeps up with two tiles of rows.
constexpr int kLinesAhead = 2 * kPanelLines;

enum class Pass { Plain, LooksAhead, Packs };

template <class T, int kRows, Pass kPass>
[[gnu::noinline]] void multiply_tile(PanelBlock<T>& block, const T* lhs, T* panel, const T* source,
                                     T* out) {
  const int64_t out_stride = block.out_stride;
  const int64_t row_bytes = opaque_scalar(block.lhs_stride * int64_t{sizeof(T)});
  const T* halves[] = {lhs, kRows > 3 ? lhs + 3 * block.lhs_stride : lhs};
  const int64_t lhs_step = block.lhs_depth_stride;
  const int64_t source_stride = block.source_stride;
  Vec<T> sums[kRows][kVectors] = {};
  NYBBLE_UNROLL
  for (int r = 0; r < kRows; ++r) __builtin_prefetch(out + r * out_stride + kWidth<T> - 1, 1);
  const auto step = [&]() __attribute__((always_inline)) {
    Vec<T> columns[kVectors];
    NYBBLE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const T* from = (kPass == Pass::Packs ? source : panel) + v * kLanes<T>;
      if (v * kVectorBytes % 64 == 0)
        __builtin_prefetch(from + (kPass == Pass::Packs ? 1 : 8) * kWidth<T>);
      columns[v] = load(from);
      if (kPass == Pass::Packs) store(panel + v * kLanes<T>, columns[v]);
    }
    NYBBLE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Vec<T> factor =
          splat(load_as<T>(reinterpret_cast<const std::byte*>(halves[r / 3]) + r % 3 * row_bytes));
      NYBBLE_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = multiply_add(factor, columns[v], sums[r][v]);
    }
    // The compiler would rather find each row's address by adding to the last, in one long chain.
    NYBBLE_UNROLL
    for (int i = 0; i * 3 < kRows; ++i) halves[i] = opaque_scalar(halves[i] + lhs_step);
    panel += kWidth<T>;
    if (kPass == Pass::Packs) source += source_stride;
  };
  Lookahead ahead = block.ahead;
  int64_t left = block.depth;
  for (; left >= kStepsPerFetch; left -= kStepsPerFetch) {
    if (kPass != Pass::Plain) ahead.fetch<kLinesAhead>();
    NYBBLE_UNROLL
    for (int i = 0; i < kStepsPerFetch; ++i) step();
  }
  for (; left > 0; --left) step();
  if (kPass != Pass::Plain) block.ahead = ahead;
  if (block.mode != ResultMode::Store) {
    const Vec<T> sign = splat(static_cast<T>(block.mode == ResultMode::Add ? 1 : -1));
    NYBBLE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      NYBBLE_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = multiply_add(sums[r][v], sign, load(out + r * out_stride + v * kLanes<T>));
    }
  }
  NYBBLE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    NYBBLE_UNROLL
    for (int v = 0; v < kVectors; ++v) store(out + r * out_stride + v * kLanes<T>, sums[r][v]);
  }
}

template <class T, Pass kPass>
constexpr void (*kByRows[])(PanelBlock<T>&, const T*, T*, const T*, T*) = {
    multiply_tile<T, 3, kPass>, multiply_tile<T, 4, kPass>, multiply_tile<T, 5, kPass>,
    multiply_tile<T, 6, kPass>};

}  // namespace

template <class T>
void multiply_panels(PanelBlock<T>& block) {
  constexpr int64_t kLineElements = 64 / sizeof(T);
  block.ahead.limit_pace(kLinesAhead);
  const int64_t panels = block.columns / kWidth<T>;
  const auto multiply = [&](int64_t row, int64_t rows, int64_t panel) {
    const bool packs = row == 0 && block.source != nullptr;
    (packs         ? kByRows<T, Pass::Packs>
     : block.ahead ? kByRows<T, Pass::LooksAhead>
                   : kByRows<T, Pass::Plain>)[rows - kLeastPanelRows](
        block, block.lhs + row * block.lhs_stride,
        const_cast<T*>(block.rhs) + panel * block.panel_stride,
        packs ? block.source + panel * kWidth<T> : nullptr,
        block.out + row * block.out_stride + panel * kWidth<T>);
  };
  for (int64_t panel = 0; block.by_panels && panel < panels; ++panel) {
    for (int64_t row = 0, rows = 0; row < block.rows; row += rows)
      multiply(row, rows = next_tile_rows(block.rows - row), panel);
  }
  for (int64_t row = 0, rows = 0; !block.by_panels && row < block.rows; row += rows) {
    rows = next_tile_rows(block.rows - row);
    // Each tile fetches a part of the next rows.
    const int64_t lines = block.fetches_lhs ? ceil_div(block.depth, kLineElements) : 0;
    const int64_t lines_each = lines > 0 ? ceil_div(lines, panels) : 0;
    const T* next = block.lhs + (row + rows) * block.lhs_stride;
    for (int64_t panel = 0, line = 0; panel < panels; ++panel) {
      for (const int64_t end = line + lines_each; line < end && line < lines; ++line) {
        NYBBLE_UNROLL
        for (int r = 0; r < kTileRows; ++r)
          __builtin_prefetch(next + r * block.lhs_stride + line * kLineElements, 0, 2);
      }
      multiply(row, rows, panel);
    }
  }
}

template void multiply_panels(PanelBlock<float>&);
template void multiply_panels(PanelBlock<double>&);

NYBBLE_SIMD_END
