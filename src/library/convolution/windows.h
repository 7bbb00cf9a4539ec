// The overlapping windows of an array, as the lines of a matrix that is never stored.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/walk.h"
#include "library/matmul/operands/matrix.h"

namespace nybble::library {

// Output o and tap t read place start + o * output_step + t * tap_step of an axis, or zero if that
// is not below `size`.
struct Sliding {
  int64_t outputs = 1;
  int64_t taps = 1;
  int64_t start = 0;
  int64_t output_step = 1;
  int64_t tap_step = 1;
  int64_t size = 1;

  bool pads() const {
    return start < 0 || start + (outputs - 1) * output_step + (taps - 1) * tap_step >= size;
  }
  Sliding transposed() const { return {taps, outputs, start, tap_step, output_step, size}; }
  std::string describe() const;
};

// Element [i, k] is at lines(i) + along(k).
struct WindowSpec {
  // An axis of the array that windows pass the ends of: one of `lines` and one of `along`.
  struct Edge {
    size_t line_axis;
    size_t along_axis;
    Sliding sliding;
  };
  static constexpr size_t kMostEdges = 3;

  Walk lines;
  Walk along;
  std::vector<Edge> edges;

  WindowSpec transposed() const;
  std::string describe() const;
};

class Windows {
 public:
  Windows(WindowSpec spec, int64_t element_size);

  // `origin` is the place of element [0, 0], which may lie before the array.
  void copy(const std::byte* array, int64_t origin, const RowBlock& block) const;

 private:
  Range inside_of(std::span<const int64_t> line, int64_t step, std::span<const int64_t> run) const;

  // Its `along` walks over runs of elements that are neighbours in memory.
  WindowSpec spec_;
  int64_t element_size_;
  int64_t run_ = 1;
  // If not zero, the last edge's taps are within a run, and so many elements each.
  int64_t tap_elements_ = 0;
};

}  // namespace nybble::library
