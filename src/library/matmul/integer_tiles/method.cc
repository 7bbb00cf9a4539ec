#include "library/matmul/integer_tiles/method.h"

#include <bit>

#include "base/arithmetic.h"
#include "library/matmul/dense/common.h"
#include "library/matmul/dense/dots.h"
#include "library/matmul/integer_tiles/pass.h"
#include "library/matmul/operands/weights.h"

namespace nybble::library {
namespace {

// Of activations, which stay in the second-level cache while the weights pass.
constexpr int64_t kActivationBytes = 384 << 10;
// Spans read them again for each column, so those of one run of the depth stay in the first.
constexpr int64_t kSpanActivationBytes = 24 << 10;
constexpr int64_t kLeastRows = 64;
// Of the weights that are unpacked at a time, which stay in the first.
constexpr int64_t kUnpackedBytes = 16 << 10;
// One row unpacks nothing, so only the numbers of so many weights must fit.
constexpr int64_t kRowWeights = 64 << 10;
constexpr int64_t kDepthGrain = 256;
// Weights that are contiguous along the columns are read in whole cache lines.
constexpr int64_t kLineColumns = 128;
// Each division of the columns rounds the activations again.
constexpr int64_t kGoodColumns = 8192;
// So it does for a few rows, but they wait for memory, so threads must be able to even out.
constexpr int64_t kGoodColumnsOfFewRows = 2048;
constexpr double kArrangeCycles = 0.7;

// Each column adds its own lanes, and wastes those past its end, so it must be deep.
bool suits_spans(const MatmulSpec& spec, const IntegerPlan& plan) {
  const int64_t span = kBlock * plan.kernels.lanes;
  return spec.rows <= (plan.is_exact ? 1 : 2) * kSpanRows && spec.depth > span &&
         3 * round_up(spec.depth, span) <= 4 * spec.depth;
}

IntegerPlan make_plan(const MatmulSpec& spec, const WordLayout& layout) {
  const bool is_exact = spec.arithmetic != Arithmetic::EightBit;
  const int64_t group = common_depth_group(spec);
  const IntegerChoice choice{static_cast<size_t>(&layout - kWordLayouts.data()), is_exact,
                             group % kBlock != 0 && group < spec.depth};
  const IntegerKernels& kernels = NYBBLE_BYTES_FOR_THIS_CPU(integer_kernels)(choice);
  IntegerPlan plan{kernels, is_exact, kLineColumns,
                   even_block(spec.depth, kDepthGrain, kDepthGrain), cheaper_dense_method(spec)};
  if (spec.rhs.depth_stride != 1) return plan;
  if (suits_spans(spec, plan)) plan.spans = NYBBLE_BYTES_FOR_THIS_CPU(span_kernels)(choice);
  const int64_t weights =
      spec.rows == 1 ? kRowWeights
                     : kUnpackedBytes * kBlock * kernels.lanes / (4 * kernels.weight_words);
  plan.block_depth =
      even_block(spec.depth, std::max(weights / kernels.tile_columns, kDepthGrain), kDepthGrain);
  plan.strip_columns = std::clamp<int64_t>(std::bit_floor<uint64_t>(weights / plan.block_depth),
                                           kernels.tile_columns, kTileGrain);
  return plan;
}

class IntegerTileMethod final : public Method {
 public:
  IntegerTileMethod(const MatmulSpec& spec, const WordLayout& layout)
      : plan_(make_plan(spec, layout)),
        centred_columns_(plan_.is_exact && common_depth_group(spec) == spec.depth ? spec.columns
                                                                                  : 0) {
    const IntegerKernels& kernels = plan_.kernels;
    name = spec.rows <= kMostStreamRows ? (plan_.is_exact ? "limbs" : "8-bit limbs")
                                        : (plan_.is_exact ? "limb tiles" : "8-bit tiles");
    column_grain = kTileGrain;
    depth_grain = 4 * kDepthGrain;
    if (spec.rows >= 2 * kLeastRows) {
      row_grain = kernels.tile_rows;
      good_rows = 2 * kLeastRows;
      good_columns = kGoodColumns;
    } else {
      good_columns = kGoodColumnsOfFewRows;
    }
    if (plan_.spans != nullptr) {
      const int64_t grain_bytes = 4 * spec.rows * depth_grain / kBlock * kernels.activation_words;
      const int64_t grains = std::max<int64_t>(kSpanActivationBytes / grain_bytes, 1);
      longest_run = even_block(spec.depth, grains * depth_grain, depth_grain);
    }
    least_part_rows = 2 * kLeastRows;
    least_part_columns = kGoodColumns;
    // One row stores nothing that it unpacks.
    const double unpacking =
        kernels.unpack_cycles * (spec.rows == 1 ? 0.6 : 1) + (has_words(spec) ? 0 : kWordCycles);
    const double weights = static_cast<double>(round_up(spec.depth, kBlock)) *
                           round_up(spec.columns, kernels.tile_columns);
    const double arranging =
        kArrangeCycles * (plan_.is_exact ? 2 : 1) * round_up(spec.depth, kBlock * kernels.lanes);
    cycles = weights * unpacking + spec.rows * (weights * kernels.row_cycles + arranging) +
             10 * kLineCycles;
  }

  const Method& for_weights(const Matrix& rhs) const override {
    if (is_centred(rhs.zero, centred_columns_)) return *plan_.plain;
    return *this;
  }

  void run(const Task& task) const override {
    run_by_tiles(task, [](Range /*rows*/, Range /*columns*/) {});
  }

  void run_by_tiles(const Task& task, Finished finished) const override {
    const int64_t fitting = kActivationBytes / (4 * plan_.row_words(task.depth.size()));
    const int64_t rows = even_block(task.rows.size(), std::max(fitting, kLeastRows), kTileGrain);
    if (rows >= task.rows.size()) return IntegerPass(plan_, task).run(finished);
    Task part = task;
    for (int64_t i = task.rows.begin; i < task.rows.end; i += rows) {
      part.rows = task.rows.part(i, rows);
      IntegerPass(plan_, part).run(finished);
    }
  }

 private:
  IntegerPlan plan_;
  int64_t centred_columns_;
};

}  // namespace

std::unique_ptr<Method> integer_tile_method(const MatmulSpec& spec) {
  if (spec.arithmetic == Arithmetic::Plain || spec.type != ElementType::F32) return nullptr;
  const WordLayout* layout = word_layout(spec);
  if (layout == nullptr) return nullptr;
  // An offset on the sums cancels too much of so many bits.
  const bool has_offset = spec.rhs_quantization.zero || spec.rhs_quantization.bias;
  if (layout->fills_bytes && has_offset && spec.arithmetic != Arithmetic::EightBit) return nullptr;
  return std::make_unique<IntegerTileMethod>(spec, *layout);
}

}  // namespace nybble::library
