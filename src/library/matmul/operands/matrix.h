// One operand of one product in a batch, and how blocks of it are read.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "library/matmul.h"

namespace nybble::library {

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  // Up to `most` from `first` on.
  Range part(int64_t first, int64_t most) const { return {first, std::min(end, first + most)}; }
};

// The groups that a range touches.
inline Range groups_of(Range range, int64_t group) {
  return {range.begin / group, (range.end - 1) / group + 1};
}

// Element [i, k] is at offset + i / group * stride + k / depth_group * depth_stride.
struct Array {
  const std::byte* data = nullptr;
  ElementType type = ElementType::F32;
  uint8_t bits = 32;
  // As in MatrixLayout, along either axis.
  uint8_t run = 1;
  uint8_t depth_run = 1;
  int32_t gathered = 0;  // As in GroupLayout.
  int64_t offset = 0;
  int64_t stride = 0;
  int64_t depth_stride = 0;
  int64_t group = 1;
  int64_t depth_group = 1;
  const float* table = nullptr;  // If not null, what each code stands for.

  explicit operator bool() const { return data != nullptr; }
  Array transposed() const {
    return {data,   type,         bits,   depth_run,   run,   gathered,
            offset, depth_stride, stride, depth_group, group, table};
  }
  // The same array, indexed by group.
  Array ungrouped() const { return {data, type, bits, 1, 1, 0, offset, stride, depth_stride}; }
  // The byte in which an element of an ungrouped array starts. It must be the first of its run.
  const std::byte* address(int64_t i, int64_t k) const {
    return data + ((offset + i * stride + k * depth_stride) * bits >> 3);
  }
};

// Whether every contiguous line of an array starts at a byte.
inline bool starts_on_bytes(const Array& array) {
  const int64_t line_stride = array.depth_stride == 1 ? array.stride : array.depth_stride;
  return array.offset * array.bits % 8 == 0 && line_stride * array.bits % 8 == 0;
}

struct Matrix : Terms<Array> {
  Matrix() = default;
  explicit Matrix(const Array& values) : values(values) {}

  Array values;
  Table table = Table::None;
  // Stands in for the arrays, if set.
  const RowSource* source = nullptr;
  int64_t batch = 0;

  Matrix transposed() const {
    Matrix other(values.transposed());
    for_each_term([](TermInfo /*info*/, const Array& from, Array& to) { to = from.transposed(); },
                  *this, other);
    other.table = table;
    return other;
  }
};

// One matrix of a batch.
Matrix place(const Dims& batches, const MatrixLayout& layout, const Quantization& quantization,
             const OperandData& data, int64_t batch);

// A term, times its outer term if it has one, with an element for each group of the given size.
// That divides the term's own.
Matrix group_numbers(const Array& term, const Array& outer, int64_t group, int64_t depth_group);

inline bool has_one_zero(const Matrix& weights) {
  return weights.zero && weights.zero.stride == 0 && weights.zero.depth_stride == 0;
}

// The zero point, if all weights have the same and it is a small integer.
std::optional<int> uniform_zero(const Matrix& weights);

// One number for each of some lines, from an array that is the same all along the depth.
void read_factors(const Array& factor, Range lines, double* out);

// Writes element [lines.begin + i, along.begin + k], decoded, to out[i * stride + k].
// T is float, double, uint32_t or uint64_t. Pass a transposed matrix for the other order.
template <class T>
void read_block(const Matrix& matrix, Range lines, Range along, T* out, int64_t stride);

}  // namespace nybble::library
