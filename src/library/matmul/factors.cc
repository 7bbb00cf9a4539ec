#include "library/matmul/factors.h"

#include <atomic>

#include "library/matmul/operands/decode.h"
#include "library/matmul/streams/kernels.h"

namespace nybble::library {
namespace {

constexpr int64_t kGrainSums = 32768;

// The factors of some lines of an operand.
class Factors : public Scratch<double> {
 public:
  Factors(const Array& factor, Range lines) : Scratch(lines.size()) {
    if (factor) {
      read_factors(factor, lines, data());
    } else {
      std::fill_n(data(), lines.size(), 1.0);
    }
  }
};

}  // namespace

bool defers_scales(const MatmulSpec& spec) {
  const auto defers = [&](const Quantization& quantization, int64_t other_lines) {
    const bool may_stream = spec.arithmetic != Arithmetic::Plain && other_lines <= kMostStreamRows;
    return quantization.factor || (quantization.scale && may_stream);
  };
  return spec.mode == ResultMode::Store && spec.flops() > 0 &&
         (defers(spec.lhs_quantization, spec.columns) || defers(spec.rhs_quantization, spec.rows));
}

MatmulSpec without_factors(MatmulSpec spec) {
  spec.lhs_quantization.factor.reset();
  spec.rhs_quantization.factor.reset();
  return spec;
}

bool apply_factors(const MatmulSpec& spec, const Operands& operands, float* out, ThreadPool& pool) {
  std::atomic<bool> in_range = true;
  const auto apply = [&](int64_t begin, int64_t end) {
    for (int64_t batch = begin / spec.rows; batch * spec.rows < end; ++batch) {
      const int64_t first = batch * spec.rows;
      const Range rows{std::max(begin, first) - first, std::min(end - first, spec.rows)};
      const Matrix lhs = place(spec.batch, spec.lhs, spec.lhs_quantization, operands.lhs, batch);
      const Matrix rhs = place(spec.batch, spec.rhs, spec.rhs_quantization, operands.rhs, batch);
      const Factors of_rows(lhs.factor, rows);
      const Factors of_columns(rhs.factor, {0, spec.columns});
      float* const sums = out + batch_offset(spec.batch, spec.out.batch_strides, batch);
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        if (!NYBBLE_FOR_THIS_CPU(scale_sums)(sums + i * spec.out.row_stride, spec.out.column_stride,
                                             spec.columns, of_rows[i - rows.begin],
                                             of_columns.data())) {
          in_range = false;
        }
      }
    }
  };
  pool.parallel_ranges(product(spec.batch) * spec.rows, ceil_div(kGrainSums, spec.columns), apply);
  return in_range;
}

}  // namespace nybble::library
