// The vector code that turns stored elements into the numbers that a product multiplies.
#pragma once

#include <cstddef>
#include <cstdint>

#include "library/matmul/operands/formats.h"
#include "library/simd/isa.h"

namespace nybble::library {

// Lines of consecutive elements of an array.
struct Run {
  const std::byte* data;
  ElementType type;
  const float* table;  // As in Array.
  int64_t first;
  int64_t count;
  int64_t prefetch = 0;  // The bytes from each element to one that will be wanted soon.
  int64_t lines = 1;
  int64_t stride = 0;
};

enum class GroupOp : uint8_t { Subtract, Multiply, Add };

// An axis along which `size` consecutive values share a number, but only `first` the first number.
struct Grouping {
  int64_t size;
  int64_t first;
};

// Lines of values, and a dense array with a number for each group of them.
struct GroupedBlock {
  float* values;
  int64_t stride;
  int64_t lines;
  int64_t count;
  const float* numbers;
  int64_t numbers_stride;
  Grouping across;
  Grouping along;
};

// out[c * out_stride + r] = in[r * in_stride + c]
struct Transposition {
  const void* in;
  int64_t in_stride;
  void* out;
  int64_t out_stride;
  int64_t rows;
  int64_t columns;
};

NYBBLE_PER_ISA(
    // For types of up to 16 bits, all of whose values f32 holds exactly.
    void decode_narrow(const Run& run, float* out, int64_t out_stride);
    void apply_to_groups(GroupOp op, const GroupedBlock& block);
    // biases = (biases or 0) - ((zeros or 0) - taken) * scales
    void fold_zeros(const float* zeros, float taken, const float* scales, int64_t count,
                    bool has_biases, float* biases);
    // Multiplies sums, `step` apart, by `common` and by a factor each. One that is not finite, or
    // is so small that what it lost to underflow would now show, becomes a NaN, and the result is
    // false.
    bool scale_sums(float* sums, int64_t step, int64_t count, double common, const double* factors);
    // For elements of 4 or 8 bytes.
    void transpose_block(const Transposition& block, int element_bytes);)

}  // namespace nybble::library
