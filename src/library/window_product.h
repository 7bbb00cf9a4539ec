// A matrix product whose left operand is a set of overlapping windows: a convolution. Only the
// block of windows that the product is working on is ever copied.
#pragma once

#include <cstddef>
#include <string>

#include "base/walk.h"
#include "library/matmul.h"

namespace nybble::library {

// out[i, g, j] = the sum over k of input[offset + g * group_stride + rows(i) + depth(k)] *
// weights[g, k, j], all of one type.
struct WindowProductSpec {
  ElementType type;
  int64_t groups;
  int64_t group_stride;
  int64_t offset;
  Walk rows;
  Walk depth;
  int64_t columns;

  std::string describe() const;
};

class WindowProduct {
 public:
  WindowProduct(WindowProductSpec spec, const Machine& machine);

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
  int64_t element_size_;
  // How many consecutive steps of the depth are neighbours in memory. spec_.depth walks over these
  // runs.
  int64_t run_ = 1;
};

}  // namespace nybble::library
