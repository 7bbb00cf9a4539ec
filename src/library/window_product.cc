#include "library/window_product.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"

namespace nybble::library {
namespace {

// With at least one axis.
Walk simplified(const Walk& walk) {
  const Walk merged = merge_axes(walk.sizes, walk.strides);
  return merged.sizes.empty() ? Walk{{1}, {0}} : merged;
}

// Follows a walk without dividing at each step.
class Cursor {
 public:
  Cursor(const Walk& walk, int64_t position) : walk_(walk) {
    for (size_t axis = walk.sizes.size(); axis-- > 0; position /= walk.sizes[axis]) {
      coordinates_[axis] = position % walk.sizes[axis];
      offset_ += coordinates_[axis] * walk.strides[axis];
    }
  }

  int64_t next() {
    const int64_t current = offset_;
    for (size_t axis = walk_.sizes.size(); axis-- > 0;) {
      offset_ += walk_.strides[axis];
      if (++coordinates_[axis] < walk_.sizes[axis]) break;
      offset_ -= std::exchange(coordinates_[axis], 0) * walk_.strides[axis];
    }
    return current;
  }

 private:
  const Walk& walk_;
  std::array<int64_t, kMaxRank> coordinates_;
  int64_t offset_ = 0;
};

// Copies `size` bytes, at least kChunk, from each start to its row. Runs are mostly too short to
// be worth a call to memcpy.
template <int64_t kChunk>
void copy_runs(std::span<const std::byte* const> starts, int64_t offset, int64_t size,
               std::byte* to, int64_t row_bytes) {
  for (const std::byte* start : starts) {
    const std::byte* from = start + offset;
    for (int64_t i = 0; i + kChunk < size; i += kChunk) std::memcpy(to + i, from + i, kChunk);
    std::memcpy(to + size - kChunk, from + size - kChunk, kChunk);
    to += row_bytes;
  }
}

MatmulSpec matmul_of(const WindowProductSpec& spec) {
  const int64_t depth = product(spec.depth.sizes);
  MatmulSpec matmul{spec.type, {spec.groups}, product(spec.rows.sizes), spec.columns, depth};
  matmul.lhs = {spec.type, depth, 1, 0, {matmul.rows * depth}};
  matmul.rhs = {spec.type, 1, spec.columns, 0, {depth * spec.columns}};
  matmul.out = {spec.groups * spec.columns, 1, {spec.columns}};
  matmul.lhs_on_demand = true;
  return matmul;
}

}  // namespace

std::string WindowProductSpec::describe() const {
  return fmt::format("{} groups={}*{} offset={} rows={}*{} depth={}*{} columns={}", type, groups,
                     group_stride, offset, rows.sizes, rows.strides, depth.sizes, depth.strides,
                     columns);
}

WindowProduct::WindowProduct(WindowProductSpec spec, const Machine& machine)
    : spec_(std::move(spec)),
      matmul_(matmul_of(spec_), machine),
      element_size_(bit_width(spec_.type) / 8) {
  spec_.rows = simplified(spec_.rows);
  spec_.depth = simplified(spec_.depth);
  if (spec_.depth.strides.back() == 1) {
    run_ = spec_.depth.sizes.back();
    spec_.depth.sizes.pop_back();
    spec_.depth.strides.pop_back();
  }
}

void WindowProduct::copy_windows(const std::byte* input, const RowBlock& block) const {
  constexpr int64_t kRowsAtOnce = 24;
  input += (spec_.offset + block.batch * spec_.group_stride) * element_size_;
  const int64_t row_bytes = block.stride * element_size_;
  Cursor rows(spec_.rows, block.first_row);
  for (int64_t row = 0; row < block.rows; row += kRowsAtOnce) {
    std::array<const std::byte*, kRowsAtOnce> storage;
    const std::span starts(storage.data(), std::min(kRowsAtOnce, block.rows - row));
    for (const std::byte*& start : starts) start = input + rows.next() * element_size_;
    std::byte* to = static_cast<std::byte*>(block.data) + row * row_bytes;
    Cursor runs(spec_.depth, block.first_k / run_);
    for (int64_t k = 0, skipped = block.first_k % run_; k < block.depth; skipped = 0) {
      const int64_t count = std::min(run_ - skipped, block.depth - k);
      const int64_t size = count * element_size_;
      const auto copy = size >= 64   ? copy_runs<64>
                        : size >= 16 ? copy_runs<16>
                        : size >= 8  ? copy_runs<8>
                                     : copy_runs<4>;
      copy(starts, (runs.next() + skipped) * element_size_, size, to + k * element_size_,
           row_bytes);
      k += count;
    }
  }
}

void WindowProduct::run(const std::byte* input, const std::byte* weights, const Result& result,
                        ThreadPool& pool) const {
  const auto windows = [&](const RowBlock& block) { copy_windows(input, block); };
  const RowSource source = windows;
  matmul_.run({.rhs = {{weights}}, .lhs_source = &source}, result, pool);
}

void WindowProduct::run_part(const std::byte* input, const std::byte* weights, const Result& result,
                             int64_t first, int64_t end) const {
  const auto windows = [&](const RowBlock& block) { copy_windows(input, block); };
  const RowSource source = windows;
  const int64_t rows = product(spec_.rows.sizes);
  for (int64_t group = 0; group < spec_.groups; ++group) {
    matmul_.run_part({.rhs = {{weights}}, .lhs_source = &source}, result, Side::Rows,
                     group * rows + first, group * rows + end);
  }
}

}  // namespace nybble::library
