// The matrix product: out[b, i, j] = the sum over k of lhs[b, i, k] * rhs[b, j, k].
// Operands are read in place through strides, so a transpose or a broadcast costs nothing.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "base/machine.h"
#include "base/result_tile.h"
#include "base/shape.h"
#include "base/thread_pool.h"
#include "library/matmul/operands/terms.h"

namespace nybble::library {

// Element [b, i, k] is at offset + sum(b[d] * batch_strides[d]) + i * stride + k * depth_stride.
// All count elements, packed ones too, and may be zero or negative.
struct MatrixLayout {
  ElementType type = ElementType::F32;
  int64_t stride = 0;
  int64_t depth_stride = 0;
  int64_t offset = 0;
  Dims batch_strides;
  // So many elements along the depth are neighbours, and the stride leads only to the first of
  // them. They fill a byte, or 32 bits as GPTQ's do. For the values of F32 products only.
  int64_t depth_run = 1;
};

// An array with one element for each block of an operand: [b, i, k] of the operand goes with
// [b, i / group, k / depth_group].
struct GroupLayout {
  MatrixLayout layout;
  int64_t group = 1;
  int64_t depth_group = 1;
  // If not zero, it has so many groups along the depth, and Terms::group_indices picks one for each
  // k.
  int64_t gathered = 0;
};

// For F32 products only, and with a factor for ResultMode::Store only.
struct Quantization : Terms<std::optional<GroupLayout>> {
  Table table = Table::None;

  bool has_table() const { return table != Table::None; }
  bool any() const { return has_table() || count_terms(*this) > 0; }
};

enum class Arithmetic : uint8_t {
  Plain,     // Each weight is decoded in full, and then multiplied.
  Grouped,   // A scale may multiply its group's sum, and activations may be in fixed point.
  EightBit,  // Activations may also be rounded to 8 bits, in blocks.
};

// No two elements of the result may share a place.
struct ResultLayout {
  int64_t row_stride = 0;
  int64_t column_stride = 1;
  Dims batch_strides;
};

enum class ResultMode : uint8_t { Store, Add, Subtract };

enum class Side : uint8_t { Rows, Columns };

struct MatmulSpec {
  // Of the arithmetic and the result: F32, F64, I32 or I64. Integers wrap. Each operand is of any
  // real type, and is converted to this one; floats do not convert to integers.
  ElementType type = ElementType::F32;
  Dims batch;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  MatrixLayout lhs;  // `stride` steps from row to row.
  MatrixLayout rhs;  // `stride` steps from column to column.
  ResultLayout out;
  ResultMode mode = ResultMode::Store;
  Quantization lhs_quantization;
  Quantization rhs_quantization;
  Arithmetic arithmetic = Arithmetic::Grouped;
  bool lhs_on_demand = false;  // It comes from a RowSource, and only its type counts.
  bool lhs_source_is_transposed = false;
  std::optional<Side> banded;  // The operand with these lines is likely to be mostly zeros.

  std::string describe() const;
  double flops() const { return 2.0 * product(batch) * rows * columns * depth; }
};

// The place of the matrix that is `index`-th in row-major order.
int64_t batch_offset(const Dims& batch, const Dims& strides, int64_t index);

struct ArrayData {
  const void* data = nullptr;
  // If not null, a further offset in elements for each batch, such as that of a chosen expert.
  const int64_t* batch_offsets = nullptr;
};

struct OperandData {
  ArrayData values;
  const float* table = nullptr;
  Terms<ArrayData> terms;
};

// A part of a left operand that exists only on demand, such as the patches of a convolution.
struct RowBlock {
  int64_t batch;  // Counted in row-major order.
  int64_t first_row;
  int64_t rows;
  int64_t first_k;
  int64_t depth;
  // Wants element [first_row + i, first_k + k] at data[i * stride + k], in the operand's type.
  void* data;
  int64_t stride;
};
// Is called from several threads at once.
using RowSource = FunctionRef<void(const RowBlock&)>;

struct Operands {
  OperandData lhs;
  OperandData rhs;
  // Stands in for `lhs`, if the spec has it on demand.
  const RowSource* lhs_source = nullptr;
};

struct Result {
  void* data;
  const TileSink* sink = nullptr;  // Only if the product has a line_length().
};

// Planned once, which takes about a microsecond, and then run any number of times, from any
// threads. The result has the same bits at any thread count, and however it is cut into parts.
class Matmul {
 public:
  explicit Matmul(const MatmulSpec& spec, const Machine& machine = Machine::here(1));

  void run(const void* lhs, const void* rhs, void* out, ThreadPool& pool) const;
  void run(const Operands& operands, const Result& result, ThreadPool& pool) const;

  // The fewest rows or columns that a part should have, so that it spends little on the other
  // operand. At the most they are all, and then parts must be whole matrices. Zero if the product
  // cannot run in parts.
  int64_t least_part(Side side) const;
  // Some rows or columns, counted on through the batch, on this thread.
  void run_part(const Operands& operands, const Result& result, Side side, int64_t first,
                int64_t end) const;

  // Of the lines that a TileSink gets parts of. Zero if the result has none.
  int64_t line_length() const;

  // The loop that was chosen, for people to read.
  std::string_view method() const;

 private:
  struct Plan;
  std::shared_ptr<const Plan> plan_;
};

}  // namespace nybble::library
