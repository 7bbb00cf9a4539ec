// Fetches the next block of weights bit by bit while this one is multiplied. Memory and arithmetic
// then work at once, where packing alone would wait for memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/arithmetic.h"
#include "library/matmul/method.h"

namespace nybble::library {

// A tile calls fetch() once in so many steps of the depth.
constexpr int kStepsPerFetch = 4;
// The last so many rows that pass along a block fetch the next. Any sooner, it would not stay.
constexpr int64_t kLookaheadRows = 100;

class Lookahead {
 public:
  Lookahead() = default;
  // Spreads a block of an array over so many calls of fetch().
  Lookahead(const Array& array, Range lines, Range depth, int64_t calls) {
    const bool along_depth = array.depth_stride == 1;
    if (!along_depth && array.stride != array.depth_run) return;
    const int64_t runs = along_depth ? lines.size() : ceil_div(depth.size(), array.depth_run);
    const int64_t run_bytes =
        ceil_div((along_depth ? depth.size() : lines.size() * array.depth_run) * array.bits, 8);
    place_ = reinterpret_cast<intptr_t>(array.address(lines.begin, depth.begin));
    run_end_ = place_ + run_bytes;
    run_stride_ =
        (along_depth ? array.stride : array.depth_stride * array.depth_run) * array.bits / 8;
    run_bytes_ = run_bytes;
    step_ = ceil_div(run_bytes, std::max<int64_t>(calls / runs, 1));
  }

  Lookahead(const std::byte* first, int64_t bytes, int64_t calls)
      : place_(reinterpret_cast<intptr_t>(first)), step_(ceil_div(bytes, calls)) {}

  // At most kLines cache lines a call.
  template <int kLines>
  [[gnu::always_inline]] void fetch() {
    for (int i = 0; i < kLines; ++i)
      __builtin_prefetch(reinterpret_cast<const void*>(place_ + i * kLineBytes), 0, 2);
    advance();
  }
  // As many as keep the pace.
  [[gnu::always_inline]] void fetch_all() {
    for (int64_t i = 0; i < step_; i += kLineBytes)
      __builtin_prefetch(reinterpret_cast<const void*>(place_ + i), 0, 2);
    advance();
  }
  void limit_pace(int lines) { step_ = std::min(step_, lines * kLineBytes); }
  explicit operator bool() const { return step_ != 0; }

 private:
  static constexpr int64_t kLineBytes = 64;

  [[gnu::always_inline]] void advance() {
    place_ += step_;
    if (place_ >= run_end_) [[unlikely]] {
      run_end_ += run_stride_;
      place_ = run_end_ - run_bytes_;
    }
  }

  // With nothing to fetch, it stays at an address that is in cache.
  intptr_t place_ = reinterpret_cast<intptr_t>(&kLineBytes);
  intptr_t run_end_ = INTPTR_MAX;
  int64_t run_stride_ = 0;
  int64_t run_bytes_ = 0;
  int64_t step_ = 0;
};

// For the block of the right operand that follows this one, in depth and then in columns. The next
// task of a thread is likely to go on where this one ends.
inline Lookahead look_past(const Task& task, Range columns, Range depth, int64_t all_columns,
                           int64_t calls) {
  if (depth.end < task.depth.end)
    return {task.rhs.values, columns, task.depth.part(depth.end, depth.size()), calls};
  if (columns.end == all_columns) return {};
  return {task.rhs.values, Range{0, all_columns}.part(columns.end, columns.size()),
          task.depth.part(task.depth.begin, depth.size()), calls};
}

}  // namespace nybble::library
