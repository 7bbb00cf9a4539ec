// Takes the columns of a task in turn, a few at a time: their numbers, and then their codes.
#pragma once

#include "library/matmul/integer_tiles/spans/span_term.h"
#include "library/matmul/integer_tiles/taken_zero.h"

namespace nybble::library {

class SpanWeights {
 public:
  SpanWeights(const SpanKernels& kernels, int lanes, const Task& task, const TakenZero& zero);

  // It is the same for any rows and columns of a product.
  bool is_readable() const {
    return scales_.is_readable() && biases_.is_readable() && zeros_.is_readable();
  }
  void fetch_starts() const;
  // `job` has the activations, the format, and the totals of these columns.
  void multiply(Range columns, SpanStrip job) const;

 private:
  SpanCodes codes_of(const Array& array, int64_t column) const;
  void multiply_rows(SpanStrip job) const;

  const SpanKernels& kernels_;
  const Task& task_;
  const TakenZero& zero_;
  SpanShape shape_;
  int64_t whole_spans_;
  SpanTerm scales_;
  SpanTerm biases_;
  SpanTerm zeros_;
};

}  // namespace nybble::library
