// The vector code that turns columns of words into lines, with a column in each lane.
#pragma once

#include <cstddef>
#include <cstdint>

#include "library/matmul/words/word_format.h"
#include "library/simd/isa.h"

namespace nybble::library {

// A column is read this many bytes at a time.
constexpr int kWordRunBytes = 16;
constexpr int kRunNumbers = 2 * kWordRunBytes;  // At the most.

// Whole vectors of columns, each readable for whole runs.
struct WordColumns {
  const std::byte* data = nullptr;
  // In bytes: from lane to lane, from vector to vector, and to what a lane will soon want.
  int64_t stride = 0;
  int64_t vector_stride = 0;
  int64_t ahead = 0;
  // If not zero, a line has a word or a byte of each column, and a column goes on in the next line.
  int64_t line_stride = 0;
};

struct WordBlock {
  const WordFormat* format;
  WordColumns values;
  WordColumns high_bits;
  int64_t columns;
  int64_t blocks;
};

// The numbers of groups, as out[group * out_stride + column]. It fills up the last run.
struct NumberBlock {
  ElementType type;
  WordColumns numbers;
  int64_t columns;
  int64_t groups;
  // Null, or laid out as `out` is, with one for each `outer_words` words of the numbers.
  const float* outer;
  int64_t outer_words;
  float* out;
  int64_t out_stride;
};

inline bool transposes_numbers(ElementType type, bool has_outer) {
  using enum ElementType;
  return type == F8E4M3FN || type == F8E8M0FNU || type == I8 || type == U8 || type == U4 ||
         (!has_outer && (type == F32 || type == F16 || type == BF16));
}

constexpr int kMostDecodedBlocks = 8;

// ((value - zero) * scale + bias) as out[k * out_stride + column].
struct FloatBlock {
  WordBlock words;
  int64_t depth;
  // Zeros and biases may be null.
  const float* zeros;
  const float* scales;
  const float* biases;
  const int32_t* number_places;  // For each half of a block, or else for each k.
  bool has_gathered_groups;
  float* out;
  int64_t out_stride;
};

struct WordKernels {
  int lanes;
  void (*decode)(const FloatBlock&);
  void (*transpose_numbers)(const NumberBlock&);
};

NYBBLE_PER_ISA(const WordKernels& word_kernels();)

}  // namespace nybble::library
