#pragma once

#include <optional>
#include <vector>

#include "ir/routine.h"
#include "library/matmul.h"

namespace nybble::opt::dots {

// An integer input that moves an array by `stride` times its value, clamped to [0, limit].
struct IndexInput {
  size_t input;
  ElementType type;
  int64_t offset;
  Dims batch_strides;
  int64_t limit;
  int64_t stride;
};

struct ArrayInput {
  size_t input;
  std::vector<IndexInput> indices;
};

// Where the arrays of an operand are among a routine's inputs.
struct OperandInputs {
  ArrayInput values;
  std::optional<size_t> table;
  library::Terms<std::optional<ArrayInput>> terms;
};

class ProductRoutine final : public ir::Routine {
 public:
  ProductRoutine(library::MatmulSpec spec, OperandInputs lhs, OperandInputs rhs,
                 const Machine& machine);

  std::string describe() const override;
  void run(const ir::RoutineCall& call) const override;
  double flops() const override { return spec_.flops(); }
  double bytes_read(size_t input) const override;
  std::vector<ir::Cut> cuts(const ir::Node& node) const override;
  void run_part(const ir::RoutineCall& call, size_t cut, int64_t first, int64_t end) const override;
  int64_t line_length() const override { return matmul_.line_length(); }

  const library::MatmulSpec& spec() const { return spec_; }
  std::string_view method() const { return matmul_.method(); }
  // `offsets` has room for so many: those of every batch of every indexed array.
  int64_t offset_count() const { return indexed_arrays_ * batches_; }
  library::Operands bind(const ir::RoutineCall& call, int64_t* offsets) const;

 private:
  void for_each_array(FunctionRef<void(const ArrayInput&)> visit) const;
  void add_offsets(const IndexInput& index, const std::byte* data, int64_t* offsets) const;
  library::Side side_of(size_t cut) const;
  // The rows or columns in a unit.
  int64_t unit_of(library::Side side) const;
  ir::Cut cut_along(library::Side side, const ir::Node& node) const;

  library::MatmulSpec spec_;
  library::Matmul matmul_;
  OperandInputs lhs_;
  OperandInputs rhs_;
  int64_t batches_;
  int64_t indexed_arrays_ = 0;
};

}  // namespace nybble::opt::dots
