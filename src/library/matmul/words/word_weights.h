// Places blocks of a matrix of weights, and of its groups' numbers, for the kernels of words.
#pragma once

#include <cstdint>

#include "library/matmul/words/kernels.h"
#include "library/scratch.h"

namespace nybble::library {

// Whether the words of the values can be read where they are.
bool lies_in_words(const Matrix& weights);

// The longest runs of the depth in which no number changes. It may exceed the depth.
int64_t depth_group_of(const Matrix& weights);
// For each half of a block, `stride` times its group, counted from the first.
void place_numbers(Range depth, int64_t group, int64_t stride, int32_t* places);

class WordWeights {
 public:
  // Will be asked for blocks of up to `most_columns` by `most_depth` within `columns`, and touches
  // nothing outside those. A block's depth starts at a multiple of kBlock.
  WordWeights(const Matrix& weights, const WordFormat& format, Range columns, int64_t most_columns,
              int64_t most_depth);

  // For weights that lie in words.
  WordBlock words(Range columns, Range depth);

  // Each is [groups][columns], if the weights have it. Scales are otherwise ones.
  void read_numbers(Range columns, Range depth, bool with_zeros = true);
  float* zeros() const { return zeros_.data(); }
  float* scales() const { return scales_.data(); }
  float* biases() const { return biases_.data(); }
  int64_t number_count() const { return groups_.size() * stride_; }
  // As FloatBlock has them.
  const int32_t* number_places() const { return places_.data(); }

 private:
  WordColumns place(const Array& array, Range columns, Range along, int64_t unit,
                    std::byte* room) const;
  void read_term(const Array& term, const Array& outer, Range columns, float* out) const;
  bool transpose_term(const Array& term, Range columns, Range groups, NumberBlock job) const;

  const WordKernels& kernels_ = NYBBLE_FOR_THIS_CPU(word_kernels());
  const Matrix& weights_;
  const WordFormat& format_;
  Range columns_;
  int64_t group_;
  int64_t gathered_;  // If not zero, all the groups are read for any depth.
  int64_t stride_;
  int64_t number_room_;
  int64_t value_room_;
  Range depth_;
  Range groups_;
  Scratch<int32_t> places_;
  Scratch<float> zeros_;
  Scratch<float> scales_;
  Scratch<float> biases_;
  Scratch<float> outer_;
  // For copies of what lies at an edge: the values, the high bits, and the numbers of a term.
  Scratch<std::byte> edges_;
};

// As read_block does for the transposed matrix. Gives how many of `columns` it has read.
int64_t decode_words(const Matrix& weights, Range columns, Range depth, float* out, int64_t stride);

}  // namespace nybble::library
