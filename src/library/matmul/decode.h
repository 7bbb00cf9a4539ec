// The vector code that turns stored elements into the numbers that a product multiplies.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/element_type.h"
#include "library/simd/isa.h"

namespace nybble::library {

// Consecutive elements of an array.
struct Run {
  const std::byte* data;
  ElementType type;
  int64_t first;
  int64_t count;
  int64_t prefetch = 0;  // The bytes from each element to one that will be wanted soon.
};

// Numbers that each go with `group` consecutive values, but the first with `first_group` of them.
struct GroupNumbers {
  const float* numbers;
  int64_t group;
  int64_t first_group;
};

enum class GroupOp { Subtract, Multiply, Add };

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
    void decode_narrow(const Run& run, float* out);
    void apply_to_groups(GroupOp op, const GroupNumbers& groups, float* values, int64_t count);
    // For elements of 4 or 8 bytes.
    void transpose_block(const Transposition& block, int element_bytes);)

}  // namespace nybble::library
