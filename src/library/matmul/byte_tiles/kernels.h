// The inner loops for many rows of 8-bit activations. Weights of up to 4 bits are first laid out as
// unsigned bytes, with four consecutive ones of a column in each 32-bit lane: a quad.
#pragma once

#include <array>
#include <cstdint>

#include "library/matmul/operands/codes.h"
#include "library/simd/isa.h"

namespace nybble::library {

constexpr int kByteTileRows = 4;

// Up to 32 activations of one row, rounded to 8 bits.
struct ByteBlock {
  std::array<int8_t, 32> bytes;
  uint32_t correction;  // Starts a sum so as to cancel Codes::offset.
  float scale;
  float sum;  // Before rounding.
};

// One panel holds, for each block of the depth, its quads and then a scale and a bias for each of
// its columns.
struct BytePanels {
  uint32_t* words;
  int64_t panel_stride;
  int64_t quads;  // In a block.
};

struct ByteTileRow {
  const ByteBlock* blocks;
  int64_t row_stride;  // In blocks. All kByteTileRows rows are read.
  int64_t block_count;
  BytePanels panels;
  int64_t panel_count;
  bool has_bias;
  float* sums;  // Are added to, for all rows and whole panels.
  int64_t sum_stride;
};

struct ByteTileKernels {
  int panel_width;
  // From the values of one block, as lines of whole panels.
  void (*pack_quads)(const float* lines, int64_t stride, int64_t panel_count, const Codes& codes,
                     const BytePanels& panels);
  void (*multiply_tiles)(const ByteTileRow&);
};

NYBBLE_PER_ISA(const ByteTileKernels& byte_tile_kernels();
               // In blocks of `block_size`, which is at most 32. The last may be short.
               void round_to_bytes(const float* activations, int64_t count, int64_t block_size,
                                   const Codes& weights, ByteBlock* blocks);)

}  // namespace nybble::library
