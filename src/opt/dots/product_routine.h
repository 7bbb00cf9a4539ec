#pragma once

#include <array>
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

// The values, zero, scale, bias, table and factor of the left operand, and then of the right one.
constexpr size_t kOperandArrays = 6;
using ArrayInputs = std::array<std::optional<ArrayInput>, 2 * kOperandArrays>;

class ProductRoutine final : public ir::Routine {
 public:
  ProductRoutine(library::MatmulSpec spec, ArrayInputs arrays);

  std::string describe() const override;
  void run(const ir::RoutineCall& call) const override;
  double flops() const override { return spec_.flops(); }
  int64_t batches() const override { return batches_; }
  int64_t partition(size_t array, int64_t count) const override;
  void run_batches(const ir::RoutineCall& call, int64_t first, int64_t end) const override;

  const library::MatmulSpec& spec() const { return spec_; }
  std::string_view method() const { return matmul_.method(); }

 private:
  void add_offsets(const IndexInput& index, const std::byte* data, int64_t* offsets) const;

  library::MatmulSpec spec_;
  library::Matmul matmul_;
  ArrayInputs arrays_;
  int64_t batches_;
  int64_t indexed_arrays_ = 0;
};

}  // namespace nybble::opt::dots
