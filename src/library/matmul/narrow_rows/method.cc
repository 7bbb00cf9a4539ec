#include "library/matmul/narrow_rows/method.h"

#include "library/matmul/dense/common.h"
#include "library/matmul/narrow_rows/kernels.h"
#include "library/matmul/operands/weights.h"

namespace nybble::library {
namespace {

// Of the weights of a block, which stay in the first-level cache for all rows.
constexpr int64_t kBlockBytes = 8192;
constexpr int64_t kMostColumnDepth = 1024;
constexpr int64_t kMostLineColumns = 256;

class NarrowRowMethod final : public Method {
 public:
  NarrowRowMethod(const MatmulSpec& spec, const NarrowKernels& kernels)
      : codes_(codes_of(spec.rhs.type)),
        is_along_depth_(spec.rhs.depth_stride == 1),
        kernel_(is_along_depth_ ? kernels.along_depth : kernels.along_columns),
        lhs_in_place_(is_plain(spec, spec.lhs, spec.lhs_quantization) &&
                      spec.lhs.depth_stride == 1) {
    name = "narrow rows";
    const int64_t weights = kBlockBytes * 8 / bit_width(spec.rhs.type);
    if (is_along_depth_) {
      block_depth_ = even_block(spec.depth, kMostColumnDepth, kNarrowStep);
      block_columns_ = round_up(weights / block_depth_, 4);
    } else {
      block_columns_ = even_block(spec.columns, kMostLineColumns, kNarrowStep);
      block_depth_ = weights / block_columns_;
      longest_run = 256 * block_depth_;
      least_columns = block_columns_;
    }
    column_grain = is_along_depth_ ? kNarrowStep : 4 * kNarrowStep;
    depth_grain = 256;
    // Memory delivers parts of long lines slowly.
    const double reading = is_along_depth_ || spec.columns == block_columns_ ? 1 : 1.7;
    const double each =
        reading * ceil_div(spec.rows, 4) * kernels.decode_cycles + spec.rows * kernels.row_cycles;
    const double sums = (is_along_depth_ ? 1.5 : 0.2) * ceil_div(spec.depth, block_depth_);
    cycles = spec.columns * (spec.depth * each + spec.rows * sums);
  }

  void run(const Task& task) const override {
    const int64_t depth = task.depth.size();
    // A scale that follows the depth alone goes on the activations.
    const bool copies = !lhs_in_place_ || task.rhs.scale;
    const Scratch<float> copy(copies ? (task.rows.size() + 1) * depth : 0);
    NarrowBlock job{.codes = &codes_,
                    .lhs_stride = copies ? depth : task.lhs.values.stride,
                    .out_stride = task.row_stride,
                    .rows = task.rows.size()};
    if (copies) read_rows(task, copy.data());
    const float* const lhs =
        copies ? copy.data() : element<float>(task.lhs.values, task.rows.begin, task.depth.begin);
    multiply(task, lhs, job);
  }

 private:
  static void read_rows(const Task& task, float* rows) {
    const int64_t depth = task.depth.size();
    read_block(task.lhs, task.rows, task.depth, rows, depth);
    if (!task.rhs.scale) return;
    float* const scales = rows + task.rows.size() * depth;
    read_block(group_numbers(task.rhs.scale, {}, task.rhs.scale.group, 1), {0, 1}, task.depth,
               scales, depth);
    for (; rows < scales; rows += depth) {
      for (int64_t k = 0; k < depth; ++k) rows[k] *= scales[k];
    }
  }

  void multiply(const Task& task, const float* lhs, NarrowBlock job) const {
    const Array& weights = task.rhs.values;
    job.line_bytes = (is_along_depth_ ? weights.stride : weights.depth_stride) * weights.bits / 8;
    for (int64_t j = task.columns.begin; j < task.columns.end; j += block_columns_) {
      for (int64_t k = task.depth.begin; k < task.depth.end; k += block_depth_) {
        const Range columns = task.columns.part(j, block_columns_);
        const Range depth = task.depth.part(k, block_depth_);
        job.lhs = lhs + (k - task.depth.begin);
        job.weights = weights.address(j, k);
        job.out = task.result<float>(task.rows.begin, j);
        job.columns = columns.size();
        job.depth = depth.size();
        job.adds = task.mode_at(k) == ResultMode::Add;
        job.ahead = look_ahead(task, columns, depth);
        kernel_(job);
      }
    }
  }

  // After a task's last block, its lines are likely to go on.
  Lookahead look_ahead(const Task& task, Range columns, Range depth) const {
    const int64_t calls = columns.size() * depth.size() * task.rhs.values.bits / 512;
    if (is_along_depth_ || columns.end < task.columns.end || depth.end < task.depth.end)
      return look_past(task, columns, depth, INT64_MAX, calls);
    return {task.rhs.values,
            task.columns.part(task.columns.begin, block_columns_),
            {depth.end, depth.end + depth.size()},
            calls};
  }

  const Codes& codes_;
  bool is_along_depth_;
  void (*kernel_)(const NarrowBlock&);
  bool lhs_in_place_;
  int64_t block_depth_;
  int64_t block_columns_;
};

}  // namespace

std::unique_ptr<Method> narrow_row_method(const MatmulSpec& spec) {
  const Quantization& quantization = spec.rhs_quantization;
  const bool scales_rows = quantization.scale && quantization.scale->group >= spec.columns &&
                           spec.arithmetic != Arithmetic::Plain && may_move_scale(spec);
  if (spec.type != ElementType::F32 || spec.rows > kMostStreamRows ||
      weight_format(spec) == nullptr || spec.lhs_on_demand || spec.mode == ResultMode::Subtract ||
      count_terms(quantization) > (scales_rows ? 1 : 0) || spec.out.column_stride != 1) {
    return nullptr;
  }
  const NarrowKernels* kernels = NYBBLE_FOR_THIS_CPU(narrow_kernels)(*weight_format(spec));
  const bool fills_steps = spec.rhs.depth_stride == 1
                               ? spec.depth % kNarrowStep == 0
                               : spec.rhs.stride == 1 && spec.columns % kNarrowStep == 0;
  if (kernels == nullptr || !fills_steps) return nullptr;
  return std::make_unique<NarrowRowMethod>(spec, *kernels);
}

}  // namespace nybble::library
