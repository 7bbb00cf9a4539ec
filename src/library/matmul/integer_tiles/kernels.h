// The inner loops that multiply quads of weights by activations in fixed point. Each lane sums one
// column, so a block's scales are one vector, and nothing is added across lanes.
#pragma once

#include <cstdint>

#include "library/matmul/lookahead.h"
#include "library/matmul/words/kernels.h"
#include "library/simd/isa.h"

namespace nybble::library {

// One row, of which `arrange` rounds each block to integers with a step of its own.
struct FixedRow {
  WordFormat format;  // With the offset that the sums are to take off.
  const float* activations;
  int64_t count;
  // A block that is off by more is followed by what it lost, `remainders` words further on.
  float tolerance;
  uint32_t* words;
  int64_t remainders;
};

// Rows by some columns of weights, for some blocks of the depth.
struct IntegerStrip {
  const uint32_t* activations;
  int64_t row_stride;
  int64_t remainders;
  int64_t rows;
  WordBlock words;
  const uint32_t* unpacked;  // The same weights, from `unpack` or `pack`.
  // Those of the first vector of columns. Biases may be null.
  const float* scales;
  const float* biases;
  const int32_t* number_places;  // For each half of a block.
  int64_t number_vector_stride;
  float* totals;  // Are added to, in whole vectors.
  int64_t total_stride;
  Lookahead ahead;  // Gets a call for each block of each tile.
};

struct IntegerKernels {
  int lanes;
  int tile_rows;
  int tile_columns;
  // For each weight.
  double row_cycles;
  double unpack_cycles;
  // For each block of a row, and of a vector of columns. A row has whole vectors of blocks.
  int activation_words;
  int weight_words;

  void (*arrange)(const FixedRow&);
  void (*unpack)(const WordBlock&, uint32_t* unpacked);
  // The same for one block of all columns, from lines of their values. `words` lacks its arrays.
  void (*pack)(const WordBlock& words, int64_t block, const float* lines, int64_t stride,
               uint32_t* unpacked);
  void (*multiply_tiles)(const IntegerStrip&);
  // For one row. It unpacks the words itself, and gives the same bits.
  void (*multiply_row)(const IntegerStrip&);
};

struct IntegerChoice {
  size_t layout;    // In kWordLayouts.
  bool is_exact;    // Whether activations keep 24 bits, or may keep 8.
  bool has_halves;  // Whether each half of a block is scaled on its own.

  size_t variant() const { return (is_exact ? 2 : 0) + (has_halves ? 1 : 0); }
};

NYBBLE_PER_ISA(const IntegerKernels& integer_kernels(IntegerChoice choice);)

}  // namespace nybble::library
