#include "library/matmul/bf16_pairs/method.h"

#include <climits>

#include "library/matmul/bf16_pairs/kernels.h"
#include "library/matmul/dense/common.h"
#include "library/matmul/operands/decode.h"

namespace nybble::library {
namespace {

constexpr int64_t kRows = 8 * kTileRows;
constexpr int64_t kLeastRows = 5;  // Fewer are faster with no packing.
constexpr int64_t kBlockColumns = 256;
constexpr double kPairCycles = 0.5 / 16;

// Otherwise every product, and so every sum, is a multiple of the least normal f32.
bool may_underflow(int lhs_exponent, int rhs_exponent) {
  constexpr int kBias = 127;
  constexpr int kDigits = 7;
  return lhs_exponent == 0 || rhs_exponent == 0 ||
         lhs_exponent + rhs_exponent - 2 * (kBias + kDigits) < 1 - kBias;
}

HalfLines lines_of(const Array& array, Range lines, Range along) {
  return {element<uint16_t>(array, lines.begin, along.begin), array.stride, lines.size(),
          along.size()};
}

// Blocks are as in the method for floats.
class PairMethod final : public Method {
 public:
  PairMethod(const MatmulSpec& spec, const PairKernels& kernels)
      : kernels_(kernels),
        all_columns_(spec.columns),
        block_depth_(
            even_block(spec.depth, spec.rows <= kRows && spec.rhs.stride == 1 ? 192 : 512, 32)) {
    name = "bf16 pairs";
    row_grain = kTileRows;
    column_grain = kernels.width;
    depth_grain = 512;
    good_rows = least_part_rows = 4 * kRows;
    good_columns = kBlockColumns / 2;
    least_part_columns = kBlockColumns;
    const double pairs = ceil_div(spec.depth, 2);
    const double packing = 2 * kCopyCycles + (spec.rhs.stride == 1 ? 0 : kTransposeCycles);
    cycles =
        pairs * round_up(spec.columns, kernels.width / 2) * (spec.rows * kPairCycles + packing) +
        pairs * spec.rows * kCopyCycles * ceil_div(spec.columns, kBlockColumns) +
        kLineCycles * (spec.rows + pairs + 4);
  }

  void run(const Task& task) const override {
    run_by_tiles(task, [](Range /*rows*/, Range /*columns*/) {});
  }

  void run_by_tiles(const Task& task, Finished finished) const override {
    const int64_t most_columns = even_block(task.columns.size(), kBlockColumns, kTileGrain);
    const Scratch<uint32_t> panels(panel_stride() * ceil_div(most_columns, kernels_.width));
    const Scratch<uint32_t> lines(kernels_.width * line_stride());
    for (int64_t j = task.columns.begin; j < task.columns.end; j += most_columns) {
      for (int64_t k = task.depth.begin; k < task.depth.end; k += block_depth_) {
        multiply_block(task, task.columns.part(j, most_columns), task.depth.part(k, block_depth_),
                       lines.data(), panels.data(), finished);
      }
    }
  }

 private:
  int64_t line_stride() const { return padded_stride<uint32_t>(ceil_div(block_depth_, 2)); }
  // The extra line keeps the panels from sharing cache sets.
  int64_t panel_stride() const { return (ceil_div(block_depth_, 2) + 1) * kernels_.width; }

  void multiply_block(const Task& task, Range columns, Range depth, uint32_t* lines,
                      uint32_t* panels, Finished finished) const {
    const Array& lhs = task.lhs.values;
    const bool has_lines = lhs.depth_stride == 1;
    PairProduct block{.lhs = lines,
                      .lhs_stride = has_lines ? line_stride() : 1,
                      .lhs_step = has_lines ? 1 : kernels_.width,
                      .rhs = panels,
                      .panel_stride = panel_stride(),
                      .out_stride = task.row_stride,
                      .columns = columns.size(),
                      .pairs = ceil_div(depth.size(), 2),
                      .mode = task.mode_at(depth.begin)};
    const int rhs_exponent = pack_rhs(task.rhs.values, columns, depth, lines, panels);
    for (int64_t i = task.rows.begin; i < task.rows.end; i += kRows) {
      const Range rows = task.rows.part(i, kRows);
      if (const int64_t left = task.rows.end - i; !block.ahead && left <= kLookaheadRows) {
        const int64_t tiles = ceil_div(left, kTileRows) * ceil_div(block.columns, kernels_.width);
        block.ahead =
            look_past(task, columns, depth, all_columns_, tiles * (block.pairs / kStepsPerFetch));
      }
      const int lhs_exponent =
          has_lines ? kernels_.pack_lines(lines_of(lhs, rows, depth), lines, line_stride())
                    : kernels_.pack_panels(lines_of(lhs.transposed(), depth, rows), lines, 0);
      block.may_underflow = may_underflow(lhs_exponent, rhs_exponent);
      block.rows = rows.size();
      block.out = task.result<float>(i, columns.begin);
      kernels_.multiply(block);
      if (depth.end == task.depth.end) finished(rows, columns);
    }
  }

  // `lines` is free until the left operand needs it.
  int pack_rhs(const Array& rhs, Range columns, Range depth, uint32_t* lines,
               uint32_t* panels) const {
    if (rhs.stride == 1)
      return kernels_.pack_panels(lines_of(rhs.transposed(), depth, columns), panels,
                                  panel_stride());
    const int64_t width = kernels_.width;
    int exponent = INT_MAX;
    for (int64_t j = columns.begin; j < columns.end; j += width, panels += panel_stride()) {
      const Range some = columns.part(j, width);
      exponent =
          std::min(exponent, kernels_.pack_lines(lines_of(rhs, some, depth), lines, line_stride()));
      NYBBLE_FOR_THIS_CPU(transpose_block)(
          {lines, line_stride(), panels, width, some.size(), ceil_div(depth.size(), 2)},
          sizeof(uint32_t));
    }
    return exponent;
  }

  const PairKernels& kernels_;
  int64_t all_columns_;
  int64_t block_depth_;
};

bool has_pairs(const MatrixLayout& layout, const Quantization& quantization) {
  return layout.type == ElementType::BF16 && !quantization.any() && layout.depth_run == 1 &&
         (layout.stride == 1 || layout.depth_stride == 1);
}

}  // namespace

std::unique_ptr<Method> bf16_pair_method(const MatmulSpec& spec) {
  const PairKernels* kernels = NYBBLE_BF16_FOR_THIS_CPU(pair_kernels)();
  const bool applies = kernels != nullptr && spec.rows >= kLeastRows &&
                       spec.type == ElementType::F32 && spec.out.column_stride == 1 &&
                       has_pairs(spec.lhs, spec.lhs_quantization) &&
                       has_pairs(spec.rhs, spec.rhs_quantization);
  return applies ? std::make_unique<PairMethod>(spec, *kernels) : nullptr;
}

}  // namespace nybble::library
