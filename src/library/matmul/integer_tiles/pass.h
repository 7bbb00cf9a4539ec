// Some rows of a task against all of its weights.
#pragma once

#include <vector>

#include "library/matmul/integer_tiles/kernels.h"
#include "library/matmul/integer_tiles/spans/span_weights.h"
#include "library/matmul/integer_tiles/taken_zero.h"
#include "library/matmul/method.h"
#include "library/matmul/words/word_weights.h"
#include "library/scratch.h"

namespace nybble::library {

struct IntegerPlan {
  const IntegerKernels& kernels;
  bool is_exact;
  // The weights are taken in blocks of this size.
  int64_t strip_columns;
  int64_t block_depth;
  // For the rows that fixed point does not suit.
  std::unique_ptr<Method> plain;
  // If not null, these take the weights wherever they can read them.
  const SpanKernels* spans = nullptr;

  // With a spare line, which keeps rows apart in the cache.
  int64_t row_words(int64_t depth) const {
    return round_up(round_up(ceil_div(depth, kBlock), kernels.lanes) * kernels.activation_words,
                    32) +
           16;
  }
};

class IntegerPass {
 public:
  IntegerPass(const IntegerPlan& plan, const Task& task);
  void run(Finished finished);

 private:
  void run_by_spans(const SpanWeights& weights, Finished finished);
  void round_rows(void (*arrange)(const FixedRow&));
  IntegerStrip strip_at(int64_t k) const;
  void multiply_columns(Range columns, Finished finished);
  void multiply_strip(WordWeights& weights, Range columns, Range depth, uint32_t* unpacked,
                      float* totals, int64_t total_stride) const;
  Lookahead look_ahead(Range columns, Range depth, int64_t calls) const;
  WordBlock pack(Range columns, Range depth, uint32_t* unpacked) const;
  void store_totals(Range columns, const float* totals, int64_t stride) const;

  const IntegerPlan& plan_;
  const IntegerKernels& kernels_;
  const Task& task_;
  WordFormat format_;
  TakenZero zero_;
  bool in_words_;
  bool is_one_row_;  // And it is multiplied with no buffer between.
  int64_t row_words_;
  Scratch<uint32_t> activations_;
  std::vector<int64_t> unusual_rows_;
};

}  // namespace nybble::library
