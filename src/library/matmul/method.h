// The loops that a product can run as. Each says what it would cost, and the plan takes the
// cheapest, with the operands either way round. Each folder here has a header that says what its
// methods are for.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "base/arithmetic.h"
#include "base/function_ref.h"
#include "library/matmul.h"
#include "library/matmul/operands/matrix.h"
#include "library/scratch.h"

namespace nybble::library {

template <class T>
void update(T& result, T sum, ResultMode mode) {
  result = mode == ResultMode::Store ? sum : mode == ResultMode::Add ? result + sum : result - sum;
}

// The size of equal blocks, of about `most`, that cover `count`.
inline int64_t even_block(int64_t count, int64_t most, int64_t multiple) {
  return count <= most ? count : round_up(ceil_div(count, ceil_div(count, most)), multiple);
}

// A block of one product in a batch.
struct Task {
  Matrix lhs;
  Matrix rhs;
  Range rows;
  Range columns;
  Range depth;
  void* out;
  int64_t row_stride;
  int64_t column_stride;
  ResultMode mode;
  int64_t out_origin = 0;  // The place in the whole result that `out` stands for.

  template <class T>
  T* result(int64_t row, int64_t column) const {
    return static_cast<T*>(out) + (row * row_stride + column * column_stride - out_origin);
  }
  template <class T>
  void update_row(int64_t row, Range part, const T* sums, int64_t step = 1) const {
    if (part.size() <= 0) return;
    T* first = result<T>(row, part.begin);
    if (mode != ResultMode::Store || column_stride != 1) {
      for (int64_t j = 0; j < part.size(); ++j)
        update(first[j * column_stride], sums[j * step], mode);
      return;
    }
    for (int64_t j = 0; j < part.size(); ++j) first[j] = sums[j * step];
  }
  // How the part of the sum that starts at `k` enters the result.
  ResultMode mode_at(int64_t k) const {
    return mode == ResultMode::Store && k != depth.begin ? ResultMode::Add : mode;
  }
};

// Cuts a task into blocks, each of which stores its sums as dense rows of T in scratch memory.
template <class T>
void for_each_scratch_block(const Task& task, int64_t most_rows, int64_t most_columns,
                            FunctionRef<void(Task&)> visit) {
  const Scratch<T> sums(std::min(most_rows, task.rows.size()) *
                        std::min(most_columns, task.columns.size()));
  Task part = task;
  part.column_stride = 1;
  part.mode = ResultMode::Store;
  for (int64_t j = task.columns.begin; j < task.columns.end; j += most_columns) {
    for (int64_t i = task.rows.begin; i < task.rows.end; i += most_rows) {
      part.rows = task.rows.part(i, most_rows);
      part.columns = task.columns.part(j, most_columns);
      part.row_stride = part.columns.size();
      part.out = sums.data();
      part.out_origin = i * part.row_stride + j;
      visit(part);
    }
  }
}

// Is told of each block of a task's result once it is complete.
using Finished = FunctionRef<void(Range rows, Range columns)>;

// A result may not depend on how rows and columns are divided into tasks.
class Method {
 public:
  virtual ~Method() = default;
  virtual void run(const Task& task) const = 0;
  // Along an axis in which the result is contiguous, blocks are multiples of kTileGrain.
  virtual void run_by_tiles(const Task& task, Finished finished) const {
    run(task);
    finished(task.rows, task.columns);
  }
  // Itself, or a slower method that these very weights need.
  virtual const Method& for_weights(const Matrix& /*rhs*/) const { return *this; }

  std::string_view name;
  // A rough time for one product of the batch on one thread.
  double cycles = 0;
  // Tasks start at multiples of these. Zero keeps the axis whole.
  int64_t row_grain = 0;
  int64_t column_grain = 0;
  int64_t depth_grain = 0;
  // If not zero, memory delivers narrower strips of the right operand slowly, so tasks should
  // rather divide the depth.
  int64_t least_columns = 0;
  // Smaller tasks are slower, so they are made only to give each thread one.
  int64_t good_rows = 0;
  int64_t good_columns = 0;
  // A task of so many, which may start anywhere, spends little on the other operand.
  int64_t least_part_rows = INT64_MAX;
  int64_t least_part_columns = INT64_MAX;
  // The depth over which its running totals gather no more than a few hundred roundings.
  int64_t longest_run = 16384;
};

}  // namespace nybble::library
