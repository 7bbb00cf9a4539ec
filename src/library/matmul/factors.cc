#include "library/matmul/factors.h"

#include <cmath>

#include "library/matmul/dense/dots.h"
#include "library/matmul/long_sums.h"
#include "library/matmul/operands/decode.h"
#include "library/matmul/streams/kernels.h"

namespace nybble::library {
namespace {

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

bool are_finite(const float* sums, int64_t step, int64_t count) {
  int others = 0;
  for (int64_t i = 0; i < count; ++i) others |= static_cast<int>(!std::isfinite(sums[i * step]));
  return others == 0;
}

// Those that are not finite. The others stay, so that none depends on which task it fell into.
void redo_doubtful_sums(const MatmulSpec& spec, const Task& task) {
  const std::unique_ptr<Method> method = cheaper_dense_method(spec);
  for_each_scratch_block<float>(task, 256, 256, [&](const Task& part) {
    run_in_short_sums(spec.type, *method, part, [&](Range rows, Range columns) {
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        for (int64_t j = columns.begin; j < columns.end; ++j) {
          float& sum = *task.result<float>(i, j);
          if (!std::isfinite(sum)) sum = *part.result<float>(i, j);
        }
      }
    });
  });
}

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

void apply_factors(const MatmulSpec& spec, const Task& task) {
  const bool by_rows = task.column_stride == 1 && task.columns.size() > 1;
  const Range lines = by_rows ? task.rows : task.columns;
  const Range along = by_rows ? task.columns : task.rows;
  const bool has_factors = task.lhs.factor || task.rhs.factor;
  const Factors of_lines((by_rows ? task.lhs : task.rhs).factor, has_factors ? lines : Range());
  const Factors within((by_rows ? task.rhs : task.lhs).factor, has_factors ? along : Range());
  const int64_t step = by_rows ? 1 : task.row_stride;
  bool in_range = true;
  for (int64_t i = lines.begin; i < lines.end; ++i) {
    float* sums = by_rows ? task.result<float>(i, along.begin) : task.result<float>(along.begin, i);
    in_range &= has_factors
                    ? NYBBLE_FOR_THIS_CPU(scale_sums)(sums, step, along.size(),
                                                      of_lines[i - lines.begin], within.data())
                    : are_finite(sums, step, along.size());
  }
  if (!in_range) redo_doubtful_sums(spec, task);
}

}  // namespace nybble::library
