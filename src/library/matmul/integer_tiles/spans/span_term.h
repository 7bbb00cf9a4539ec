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

  // In floats, with what a Spread may read or write too far.
  int64_t room() const { return columns_at_once * parts.size() + 2 * lanes; }
};

class SpanTerm {
 public:
  // Either array may be absent.
  SpanTerm(const SpanShape& shape, const Array& term, const Array& outer);

  explicit operator bool() const { return is_present_; }
  bool is_readable() const { return !is_present_ || spread_ != nullptr; }
  float* numbers() const { return numbers_.data(); }
  void fetch_start() const;

  void read(Range columns) const {
    if (columns.end > dense_end_) return read_each(columns);
    spread_(own_.pace, own_.at(columns.begin), outer_.pace, outer_.at(columns.begin),
            columns.size() * shape_.parts.size(), numbers());
  }

 private:
  struct Source {
    const std::byte* data = nullptr;  // At the task's depth in column 0. Null if it does not suit.
    int64_t stride = 0;
    int64_t column_bytes = 0;
    NumberPace pace;
    int64_t safe_end = INT64_MAX;  // Of the columns that can be read too far.
    bool is_dense = true;          // Whether one Spread can take several columns.

    const std::byte* at(int64_t column) const { return data + column * stride; }
  };

  Source source_of(const Array& array) const;
  void read_each(Range columns) const;

  const SpanShape& shape_;
  bool is_present_;
  Source own_;
  Source outer_;
  int64_t dense_end_;
  Spread spread_ = nullptr;
  Scratch<float> numbers_;
  Scratch<float> edges_;  // For copies of the columns that are not safe.
};

}  // namespace nybble::library
