// A matrix product whose left operand is a set of overlapping windows: a convolution. Only the
// block of windows that the product is working on is ever copied, and padding is added then.
#pragma once

#include <cstddef>
#include <string>

#include "library/convolution/windows.h"
#include "library/matmul.h"

namespace nybble::library {

// out[i, g, j] = the sum over k of windows[i, k] * weights[g, j, k], where the windows of group g
// start at offset + g * group_stride.
struct WindowProductSpec {
  ElementType type;        // Of the arithmetic and the result.
  ElementType input_type;  // The same, or a byte.
  int64_t groups;
  int64_t group_stride;
  int64_t offset;
  WindowSpec windows;
  int64_t columns;
  MatrixLayout weights;

  int64_t rows() const { return product(windows.lines.sizes); }
  int64_t depth() const { return product(windows.along.sizes); }
  std::string describe() const;
};

class WindowProduct {
 public:
  WindowProduct(WindowProductSpec spec, const Machine& machine);

  const WindowProductSpec& spec() const { return spec_; }
  void run(const std::byte* input, const std::byte* weights, const Result& result,
           ThreadPool& pool) const;
  // As in Matmul, for rows. Each is in every group.
  int64_t least_part() const { return matmul_.least_part(Side::Rows); }
  void run_part(const std::byte* input, const std::byte* weights, const Result& result,
                int64_t first, int64_t end) const;
  int64_t line_length() const { return matmul_.line_length(); }

 private:
  void copy_windows(const std::byte* input, const RowBlock& block) const;

  WindowProductSpec spec_;
  Matmul matmul_;
  Windows windows_;
};

}  // namespace nybble::library
