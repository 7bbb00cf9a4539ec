// The inner loops of the product of bf16 pairs. A word holds two neighbours along the depth.
//
// vdpbf16ps is two fused multiply-adds, the upper halves first, but it flushes subnormal numbers.
// Blocks that could meet one take those two instead, so a sum's bits never depend on its block.
#pragma once

#include <cstdint>

#include "library/matmul/lookahead.h"
#include "library/simd/isa.h"

namespace nybble::library {

struct HalfLines {
  const uint16_t* data;
  int64_t stride;
  int64_t lines;
  int64_t length;
};

// Word k of column j is at rhs[j / width * panel_stride + k * width + j % width].
struct PairProduct {
  const uint32_t* lhs;
  int64_t lhs_stride;
  int64_t lhs_step;
  const uint32_t* rhs;
  int64_t panel_stride;
  float* out;
  int64_t out_stride;
  int64_t rows;
  int64_t columns;
  int64_t pairs;
  ResultMode mode;
  bool may_underflow;
  Lookahead ahead;
};

// Those that pack give the least biased exponent of the numbers other than zero.
struct PairKernels {
  int width;  // Of a panel.
  // For lines along the depth. Each row of `out` has room for whole vectors.
  int (*pack_lines)(const HalfLines& from, uint32_t* out, int64_t stride);
  // For lines across it.
  int (*pack_panels)(const HalfLines& from, uint32_t* out, int64_t panel_stride);
  void (*multiply)(PairProduct& product);
};

// Null without that instruction.
NYBBLE_PER_ISA(const PairKernels* pair_kernels();)

}  // namespace nybble::library
