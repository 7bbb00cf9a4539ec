// The vector code that turns stored elements into the numbers that a product multiplies.
#pragma once

#include <cstddef>
#include <cstdint>

#include "library/matmul/operands/formats.h"
#include "library/matmul/operands/terms.h"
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

// Lines of weights of up to 4 bits, to be written as columns: out[k * out_stride + line].
// Transposing their words first leaves little to do for each weight.
struct WordBlock {
  ElementType type;
  const std::byte* data;
  int64_t line_bytes;
  int64_t lines;  // A multiple of the kernel's lanes.
  int64_t words;  // In each line. At least the kernel's lanes.
  int64_t prefetch;
  // As [groups][lines]. Zeros, which must be integers, may be null.
  const float* scales;
  const float* zeros;
  Grouping along;  // In words.
  float* out;
  int64_t out_stride;
};

struct WordKernel {
  int lanes;
  void (*transpose)(const WordBlock&);
};

NYBBLE_PER_ISA(
    // Null for a format that has none.
    const WordKernel* word_kernel(const WeightFormat& format);
    // For types of up to 16 bits, all of whose values f32 holds exactly.
    void decode_narrow(const Run& run, float* out, int64_t out_stride);
    void apply_to_groups(GroupOp op, const GroupedBlock& block);
    // biases = (biases or 0) - zeros * scales
    void fold_zeros(const float* zeros, const float* scales, int64_t count, bool has_biases,
                    float* biases);
    // Multiplies sums, `step` apart, by `common` and by a factor each. One that is not finite, or
    // is so small that what it lost to underflow would now show, becomes a NaN, and the result is
    // false.
    bool scale_sums(float* sums, int64_t step, int64_t count, double common, const double* factors);
    // For elements of 4 or 8 bytes.
    void transpose_block(const Transposition& block, int element_bytes);)

}  // namespace nybble::library
