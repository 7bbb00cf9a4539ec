#include "library/matmul.h"

#include <cstring>
#include <utility>

#include "library/matmul/byte_tiles/method.h"
#include "library/matmul/dense/methods.h"
#include "library/matmul/execution.h"
#include "library/matmul/factors.h"
#include "library/matmul/small_integers/method.h"
#include "library/matmul/streams/methods.h"

namespace nybble::library {
namespace {

std::string describe_layout(const MatrixLayout& layout) {
  return fmt::format("{}@{}{}[{},{}]", layout.type, layout.offset, layout.batch_strides,
                     layout.stride, layout.depth_stride);
}

std::string describe_operand(const MatrixLayout& layout, const Quantization& quantization) {
  std::string text = describe_layout(layout) + (quantization.has_table ? " in a table" : "");
  for (const auto& [sign, groups] : {std::pair('-', &quantization.zero),
                                     {'*', &quantization.scale},
                                     {'+', &quantization.bias},
                                     {'x', &quantization.factor}}) {
    if (!*groups) continue;
    text += fmt::format(" {} {} per {}x{}", sign, describe_layout((*groups)->layout),
                        (*groups)->group, (*groups)->depth_group);
  }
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
  std::swap(spec.out.row_stride, spec.out.column_stride);
  return spec;
}

std::unique_ptr<Method> cheapest_method(const MatmulSpec& spec) {
  std::unique_ptr<Method> best = tile_method(spec);
  for (const auto make :
       {dot_method, small_integer_method, stream_method, crossed_group_method, byte_tile_method}) {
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

class Matmul::Plan {
 public:
  explicit Plan(const MatmulSpec& spec) : spec_(normalized(spec)), swapped_spec_(swapped(spec_)) {
    if (spec.flops() == 0) return;
    on_demand_ = tile_method(spec_, true);
    method_ = cheapest_method(spec_);
    std::unique_ptr<Method> other = cheapest_method(swapped_spec_);
    swaps_ = other->cycles < 0.95 * method_->cycles;
    if (swaps_) method_ = std::move(other);
  }

  void run(const OperandData& lhs, const OperandData& rhs, const RowSource* source, void* out,
           ThreadPool& pool) const {
    if (!method_) {
      if (spec_.mode == ResultMode::Store) store_zeros(spec_, out);
    } else if (source != nullptr) {
      execute(spec_, *on_demand_, {lhs, rhs, source}, out, pool);
    } else {
      execute(chosen_spec(), *method_, in_order(lhs, rhs), out, pool);
    }
  }

  void run_batches(const OperandData& lhs, const OperandData& rhs, void* out, Range batches) const {
    execute_batches(chosen_spec(), *method_, in_order(lhs, rhs), out, batches);
  }

  bool apply_factors(const OperandData& lhs, const OperandData& rhs, void* out,
                     ThreadPool& pool) const {
    const bool by_columns = spec_.columns == 1 || (spec_.rows > 1 && spec_.out.row_stride == 1);
    return library::apply_factors(by_columns ? swapped_spec_ : spec_,
                                  by_columns ? Operands{rhs, lhs} : Operands{lhs, rhs},
                                  static_cast<float*>(out), pool);
  }

  std::string_view method() const { return method_ ? method_->name : "empty"; }

 private:
  const MatmulSpec& chosen_spec() const { return swaps_ ? swapped_spec_ : spec_; }
  Operands in_order(const OperandData& lhs, const OperandData& rhs) const {
    return swaps_ ? Operands{rhs, lhs} : Operands{lhs, rhs};
  }

  MatmulSpec spec_;
  MatmulSpec swapped_spec_;
  std::unique_ptr<Method> method_;
  std::unique_ptr<Method> on_demand_;
  bool swaps_ = false;
};

Matmul::Matmul(const MatmulSpec& spec) : plan_(std::make_shared<Plan>(without_factors(spec))) {
  if (!is_float(spec.type) && (is_float(spec.lhs.type) || is_float(spec.rhs.type)))
    internal_error("a product of integers has an operand of floats");
  if (!defers_scales(spec)) return;
  MatmulSpec plain = spec;
  plain.arithmetic = Arithmetic::Plain;
  as_written_ = std::make_shared<Plan>(plain);
}

void Matmul::run(const void* lhs, const void* rhs, void* out, ThreadPool& pool) const {
  run(OperandData{{lhs}}, OperandData{{rhs}}, out, pool);
}

void Matmul::run(const OperandData& lhs, const OperandData& rhs, void* out,
                 ThreadPool& pool) const {
  plan_->run(lhs, rhs, nullptr, out, pool);
  if (as_written_ && !as_written_->apply_factors(lhs, rhs, out, pool))
    as_written_->run(lhs, rhs, nullptr, out, pool);
}

void Matmul::run(RowSource lhs, const void* rhs, void* out, ThreadPool& pool) const {
  plan_->run({}, OperandData{{rhs}}, &lhs, out, pool);
}

void Matmul::run_batches(const void* lhs, const void* rhs, void* out, int64_t first,
                         int64_t end) const {
  plan_->run_batches(OperandData{{lhs}}, OperandData{{rhs}}, out, {first, end});
}

std::string_view Matmul::method() const { return plan_->method(); }

}  // namespace nybble::library
