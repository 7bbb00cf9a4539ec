#pragma once

#include <cstddef>
#include <cstdint>

#include "library/matmul/lookahead.h"
#include "library/matmul/operands/codes.h"
#include "library/matmul/operands/formats.h"
#include "library/simd/isa.h"

namespace nybble::library {

// The contiguous axis of the weights is a multiple of this.
constexpr int kNarrowStep = 16;

struct NarrowBlock {
  const Codes* codes;
  const float* lhs;
  int64_t lhs_stride;
  const std::byte* weights;
  int64_t line_bytes;  // From one contiguous line of them to the next.
  float* out;
  int64_t out_stride;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool adds;        // To the result, or else stores it.
  Lookahead ahead;  // Gets a call for each 64 bytes of the weights.
};

struct NarrowKernels {
  void (*along_depth)(const NarrowBlock&);
  void (*along_columns)(const NarrowBlock&);
  double decode_cycles;  // For each weight.
  double row_cycles;
};

// Null for a format that has none.
NYBBLE_PER_ISA(const NarrowKernels* narrow_kernels(const WeightFormat& format);)

}  // namespace nybble::library
