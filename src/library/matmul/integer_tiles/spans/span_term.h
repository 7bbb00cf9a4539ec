// The scales, biases or zero points of a task's columns, as a float for each part of each column.
#pragma once

#include "library/matmul/integer_tiles/spans/kernels.h"
#include "library/matmul/method.h"
#include "library/scratch.h"

namespace nybble::library {

// What the terms of a task have in common.
struct SpanShape {
  int64_t lanes;
  int64_t part;  // In weights.
  Range parts;
  Range columns;
  int64_t columns_at_once;

  // In floats, with a span to spare.
  int64_t room() const { return columns_at_once * parts.size() + 2 * lanes; }
};

class SpanTerm {
 public:
  // Either array may be absent.
  SpanTerm(const SpanShape& shape, const Array& term, const Array& outer);

  explicit operator bool() const { return static_cast<bool>(own_.array); }
  bool is_readable() const { return !own_.array || spread_ != nullptr; }
  float* numbers() const { return numbers_.data(); }
  void fetch(Range columns) const;
  void read(Range columns) const;

 private:
  struct Source {
    const Array& array;
    bool suits = false;     // Whether a NumberRun can stand for each column,
    bool is_dense = false;  // and one for several.
    NumberRun run;          // At the task's depth in column 0.
    int64_t stride = 0;
    int64_t column_bytes = 0;

    int64_t bytes(int64_t columns) const { return (columns - 1) * stride + column_bytes; }
  };

  Source source_of(const Array& array) const;
  NumberRun run_of(const Source& source, Range columns, std::byte* edge) const;

  const SpanShape& shape_;
  Source own_;
  Source outer_;
  Spread spread_ = nullptr;
  Scratch<float> numbers_;
  Scratch<float> edges_;  // For copies of what lies too near the end of the task's arrays.
};

}  // namespace nybble::library
