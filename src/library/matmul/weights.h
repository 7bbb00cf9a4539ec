// What the methods share that multiply packed weights first and scale the sums afterwards.
#pragma once

#include <cstdint>

#include "library/matmul/method.h"
#include "library/matmul/streams.h"
#include "library/scratch.h"

namespace nybble::library {

// The longest runs along an axis of `size` in which zero, scale and bias all stay the same.
int64_t common_group(const Quantization& quantization, int64_t GroupLayout::* axis, int64_t size);

inline int64_t common_depth_group(const MatmulSpec& spec) {
  return common_group(spec.rhs_quantization, &GroupLayout::depth_group, spec.depth);
}

// Whether a row is finite, and zero or of a size that survives being scaled. Other rows need plain
// arithmetic to come out as IEEE would have them.
inline bool is_ordinary(const RowSizes& row) {
  return row.greatest == 0 || (row.greatest > 0x1p-60F && row.greatest < 0x1p100F);
}

inline void prefetch(const std::byte* first, int64_t bytes) {
  for (int64_t byte = 0; byte < bytes; byte += 64) __builtin_prefetch(first + byte);
}

// Reads the scales and biases of weights as floats, with the zero point folded into the bias.
class GroupNumberReader {
 public:
  // Will be asked for at most `capacity` numbers at a time.
  GroupNumberReader(const Matrix& weights, int64_t depth_group, int64_t capacity);

  // Column by column, from number `place` on.
  void read_columns(Range columns, Range groups, int64_t place) {
    read(columns, groups, false, place);
  }
  // One group of some columns.
  void read_line(int64_t group, Range columns) { read(columns, {group, group + 1}, true, 0); }

  // A vector's worth of memory after the last number may be read.
  const std::byte* scales() const { return reinterpret_cast<const std::byte*>(scales_.data()); }
  // Null if the weights have neither zero nor bias.
  const float* biases() const { return biases_.data(); }

 private:
  void read(Range columns, Range groups, bool by_line, int64_t place);
  void read_array(const Array& array, Range columns, Range groups, bool by_line, float* out) const;

  const Matrix& weights_;
  int64_t depth_group_;
  Scratch<float> scales_;
  Scratch<float> biases_;
  Scratch<float> zeros_;
};

}  // namespace nybble::library
