#include "library/matmul.h"

#include <cstring>
#include <utility>

#include "library/matmul/bf16_pairs/method.h"
#include "library/matmul/bytes/method.h"
#include "library/matmul/dense/bands.h"
#include "library/matmul/dense/dots.h"
#include "library/matmul/dense/tiles.h"
#include "library/matmul/execution.h"
#include "library/matmul/factors.h"
#include "library/matmul/integer_tiles/method.h"
#include "library/matmul/narrow_rows/method.h"
#include "library/matmul/small_integers/method.h"
#include "library/matmul/streams/methods.h"

namespace nybble::library {
namespace {

std::string describe_layout(const MatrixLayout& layout) {
  return fmt::format("{}@{}{}[{},{}{}]", layout.type, layout.offset, layout.batch_strides,
                     layout.stride, layout.depth_stride, layout.depth_run > 1 ? " in words" : "");
}

std::string describe_operand(const MatrixLayout& layout, const Quantization& quantization) {
  std::string text = describe_layout(layout) + (quantization.has_table() ? " in a table" : "");
  for_each_term(
      [&](TermInfo term, const std::optional<GroupLayout>& groups) {
        if (!groups) return;
        text += fmt::format(" {} {} per {}x{}", term.name, describe_layout(groups->layout),
                            groups->group, groups->depth_group);
        if (groups->gathered > 0) text += fmt::format(" of {}", groups->gathered);
      },
      quantization);
  return text;
}

// The stride of an axis of one element is free. Make it the one that suits the methods.
MatmulSpec normalized(MatmulSpec spec) {
  if (spec.columns == 1) spec.out.column_stride = 1;
  if (spec.rows == 1) spec.out.row_stride = 1;
  return spec;
}

MatmulSpec swapped(MatmulSpec spec) {
  std::swap(spec.rows, spec.columns);
  std::swap(spec.lhs, spec.rhs);
  std::swap(spec.lhs_quantization, spec.rhs_quantization);
  if (spec.banded) spec.banded = spec.banded == Side::Rows ? Side::Columns : Side::Rows;
  std::swap(spec.out.row_stride, spec.out.column_stride);
  return spec;
}

std::unique_ptr<Method> cheapest_method(const MatmulSpec& spec, const Machine& machine) {
  if (spec.lhs_on_demand)
    return spec.lhs.type == spec.type ? tile_method(spec, machine) : byte_method(spec);
  std::unique_ptr<Method> best = tile_method(spec, machine);
  for (const auto make :
       {dot_method, band_method, byte_method, bf16_pair_method, small_integer_method, stream_method,
        crossed_group_method, narrow_row_method, integer_tile_method}) {
    std::unique_ptr<Method> other = make(spec);
    if (other && other->cycles < best->cycles) best = std::move(other);
  }
  return best;
}

void store_zeros(const MatmulSpec& spec, void* out) {
  const int64_t bytes = bit_width(spec.type) / 8;
  for (int64_t batch = 0; batch < product(spec.batch); ++batch) {
    const int64_t first = batch_offset(spec.batch, spec.out.batch_strides, batch);
    for (int64_t i = 0; i < spec.rows; ++i) {
      for (int64_t j = 0; j < spec.columns; ++j) {
        const int64_t index = first + i * spec.out.row_stride + j * spec.out.column_stride;
        std::memset(static_cast<std::byte*>(out) + index * bytes, 0, bytes);
      }
    }
  }
}

}  // namespace

int64_t batch_offset(const Dims& batch, const Dims& strides, int64_t index) {
  if (batch.empty()) return 0;
  int64_t offset = 0;
  for (size_t axis = batch.size() - 1; axis > 0; --axis) {
    offset += index % batch[axis] * strides[axis];
    index /= batch[axis];
  }
  return offset + index * strides[0];
}

std::string MatmulSpec::describe() const {
  return fmt::format("{} {} {}x{}x{} lhs=({}) rhs=({}) out={}[{},{}] mode={} arithmetic={}", type,
                     batch, rows, columns, depth, describe_operand(lhs, lhs_quantization),
                     describe_operand(rhs, rhs_quantization), out.batch_strides, out.row_stride,
                     out.column_stride, static_cast<int>(mode), static_cast<int>(arithmetic));
}

struct Matmul::Plan {
  Plan(const MatmulSpec& given, const Machine& machine) : spec(normalized(given)) {
    if (spec.flops() == 0) return;
    method = cheapest_method(without_factors(spec), machine);
    if (spec.lhs_on_demand) return;
    std::unique_ptr<Method> other = cheapest_method(without_factors(swapped(spec)), machine);
    swaps = other->cycles < 0.95 * method->cycles;
    if (!swaps) return;
    method = std::move(other);
    spec = swapped(spec);
  }

  Side own(Side side) const { return swaps == (side == Side::Rows) ? Side::Columns : Side::Rows; }
  Product bind(const Operands& operands, const Result& result) const {
    const auto& [lhs, rhs, source] = operands;
    return {spec, *method, swaps ? rhs : lhs, swaps ? lhs : rhs, source, result};
  }

  MatmulSpec spec;  // As the method sees it.
  std::unique_ptr<Method> method;
  bool swaps = false;
};

Matmul::Matmul(const MatmulSpec& spec, const Machine& machine)
    : plan_(std::make_shared<Plan>(spec, machine)) {
  if (!is_float(spec.type) && (is_float(spec.lhs.type) || is_float(spec.rhs.type)))
    internal_error("a product of integers has an operand of floats");
}

void Matmul::run(const void* lhs, const void* rhs, void* out, ThreadPool& pool) const {
  run({.lhs = {{lhs}}, .rhs = {{rhs}}}, {out}, pool);
}

void Matmul::run(const Operands& operands, const Result& result, ThreadPool& pool) const {
  if (plan_->method) return execute(plan_->bind(operands, result), pool);
  if (plan_->spec.mode == ResultMode::Store) store_zeros(plan_->spec, result.data);
}

int64_t Matmul::least_part(Side side) const {
  const auto& [spec, method, swaps] = *plan_;
  if (!method || depth_parts(spec, *method) > 1) return 0;
  const bool by_rows = plan_->own(side) == Side::Rows;
  return by_rows ? std::min(method->least_part_rows, spec.rows)
                 : std::min(method->least_part_columns, spec.columns);
}

void Matmul::run_part(const Operands& operands, const Result& result, Side side, int64_t first,
                      int64_t end) const {
  execute_part(plan_->bind(operands, result), plan_->own(side), {first, end});
}

int64_t Matmul::line_length() const {
  const std::optional<Side> side = plan_->method ? contiguous_side(plan_->spec) : std::nullopt;
  return !side ? 0 : side == Side::Rows ? plan_->spec.rows : plan_->spec.columns;
}

std::string_view Matmul::method() const { return plan_->method ? plan_->method->name : "empty"; }

}  // namespace nybble::library
