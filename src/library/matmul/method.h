// The loops that a product can run as. Each says what it would cost, and the plan takes the
// cheapest, with the operands either way round.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "library/matmul.h"
#include "library/matmul/matrix.h"

namespace nybble::library {

template <class T>
void update(T& result, T sum, ResultMode mode) {
  result = mode == ResultMode::Store ? sum : mode == ResultMode::Add ? result + sum : result - sum;
}

// A block of one product in a batch.
struct Task {
  Matrix lhs;
  Matrix rhs;
  Range rows;
  Range columns;
  Range depth;
  void* out;  // Element [0, 0] of the whole result.
  int64_t row_stride;
  int64_t column_stride;
  ResultMode mode;

  template <class T>
  T* result(int64_t row, int64_t column) const {
    return static_cast<T*>(out) + row * row_stride + column * column_stride;
  }
  template <class T>
  void update_row(int64_t row, Range part, const T* sums) const {
    T* first = result<T>(row, part.begin);
    if (mode == ResultMode::Store && column_stride == 1) {
      std::copy_n(sums, part.size(), first);
      return;
    }
    for (int64_t j = 0; j < part.size(); ++j) update(first[j * column_stride], sums[j], mode);
  }
  // How the part of the sum that starts at `k` enters the result.
  ResultMode mode_at(int64_t k) const {
    return mode == ResultMode::Store && k != depth.begin ? ResultMode::Add : mode;
  }
};

// A result may not depend on how rows and columns are divided into tasks.
class Method {
 public:
  virtual ~Method() = default;
  virtual void run(const Task& task) const = 0;

  std::string_view name;
  // A rough time for one product of the batch on one thread.
  double cycles = 0;
  // Tasks start at multiples of these. Zero keeps the axis whole.
  int64_t row_grain = 0;
  int64_t column_grain = 0;
  int64_t depth_grain = 0;
  // Whether tasks should rather read whole rows of the right operand than narrow strips of it.
  bool prefers_depth_split = false;
};

// Multiplies in tiles of registers, with the columns in the lanes. Suits every product.
std::unique_ptr<Method> tile_method(const MatmulSpec& spec, bool lhs_on_demand = false);

// The others are null where they do not apply.
// A few rows against columns that are contiguous along the depth, with the depth in the lanes.
std::unique_ptr<Method> dot_method(const MatmulSpec& spec);
// Integers of up to 8 bits, through the f32 methods.
std::unique_ptr<Method> small_integer_method(const MatmulSpec& spec);
// A few rows against narrow weights, which are decoded in registers.
std::unique_ptr<Method> packed_method(const MatmulSpec& spec);
// Many rows, rounded to 8 bits, against weights of up to 4.
std::unique_ptr<Method> byte_tile_method(const MatmulSpec& spec);

}  // namespace nybble::library
