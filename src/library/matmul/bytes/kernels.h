// The inner loops of the product of bytes. Operands are packed as words of 32 bits, and a step
// covers four places of the depth.
//
// With VNNI or sdot a step is one word of bytes. The right ones must be signed, and the left ones
// unsigned for VNNI and signed for sdot, so others are moved by 128.
//
// Otherwise a step is two words of 16-bit numbers, a and b on the left and c and d on the right,
// and adds (a + d)(b + c) = ac + bd + ab + cd. That halves the multiplications (Winograd, 1968).
//
// Either way, the excess is a term for each row plus one for each column. Sums start without it.
#pragma once

#include <cstdint>

#include "library/matmul/lookahead.h"
#include "library/simd/isa.h"

namespace nybble::library {

constexpr int kStepBytes = 4;

struct ByteLines {
  const uint8_t* data;
  int64_t stride;
  int64_t lines;
  int64_t length;
  bool is_signed;
};

// Word k of column j is at rhs[j / width * panel_stride + k * width + j % width].
struct ByteProduct {
  bool is_lhs_signed;
  bool is_rhs_signed;
  uint32_t* lhs;
  int64_t lhs_stride;
  uint32_t* rhs;
  int64_t panel_stride;
  uint32_t* column_excess;
  uint32_t* out;
  int64_t out_stride;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  ResultMode mode;
  Lookahead ahead;
};

struct ByteKernels {
  int step_words;
  int tile_rows;
  int width;      // Of a panel.
  double cycles;  // For a step of one row and one column.
  // For lines along the depth. Each row of `out` has room for whole vectors, and is padded with 0.
  void (*pack_lines)(const ByteLines& from, bool is_lhs, uint32_t* out, int64_t stride);
  // For lines across the columns.
  void (*pack_panels)(const ByteLines& from, uint32_t* out, int64_t panel_stride);
  // Once for each packing. It finds the columns' excess, and may reorder the panels.
  void (*finish_panels)(const ByteProduct& product);
  void (*multiply)(ByteProduct& product);
};

NYBBLE_PER_ISA(const ByteKernels& byte_kernels();)

}  // namespace nybble::library
