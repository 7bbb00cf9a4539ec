#pragma once

#include <cstdint>

#include "base/thread_pool.h"

namespace nybble::library {

// Rows of updates, each with the place that it goes to. A negative place drops its row.
template <class T>
struct RowMerge {
  int64_t rows;
  int64_t width;
  const int64_t* places;
  const T* values;
  int64_t* merged_places;
  T* merged_values;
};

// Gives the first row for each place the compensated sum of all that go there, and drops the
// others. Takes time in proportion to the rows, however far apart the places are. T is float or
// double.
template <class T>
void merge_rows(const RowMerge<T>& job, ThreadPool& pool);

}  // namespace nybble::library
