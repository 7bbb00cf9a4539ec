// One row waits for memory, which gives a quarter more through several distant streams than through
// one. So each lane takes a run of columns of its own, whose weights and numbers follow each other.
#pragma once

#include "library/matmul/integer_tiles/kernels.h"
#include "library/matmul/integer_tiles/taken_zero.h"
#include "library/matmul/method.h"

namespace nybble::library {

class RowStreams {
 public:
  RowStreams(const Task& task, const WordFormat& format, const TakenZero& zero, int64_t lanes);

  // The first columns of the task, or none if its arrays do not allow it. Some are always left, so
  // that reading a little past a stream is safe.
  Range columns() const { return task_.columns.part(task_.columns.begin, lanes_ * length_); }
  void fetch_starts() const;
  // `job` has the activations.
  void multiply(const IntegerKernels& kernels, IntegerStrip job) const;

 private:
  bool suits(const Array& term, const Array& outer) const;
  WordColumns streams_of(const Array& array, int64_t column, int64_t ahead) const;
  void read_term(const Array& term, const Array& outer, int64_t column, int64_t count,
                 float* outer_room, float* out) const;

  const WordKernels& words_ = NYBBLE_FOR_THIS_CPU(word_kernels());
  const Task& task_;
  const WordFormat& format_;
  const TakenZero& zero_;
  int64_t lanes_;
  int64_t group_ = 0;
  int64_t groups_ = 0;
  int64_t length_ = 0;  // The columns of each stream.
};

}  // namespace nybble::library
