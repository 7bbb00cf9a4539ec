// The methods for a few rows against weights whose groups run across the depth, so that each
// activation meets a scale of its own. The scales go to the activations.
#include <vector>

#include "base/arithmetic.h"
#include "library/matmul/dense/tiles.h"
#include "library/matmul/operands/decode.h"
#include "library/matmul/operands/weights.h"
#include "library/matmul/streams/methods.h"
#include "library/scratch.h"

namespace nybble::library {
namespace {

// Each group of columns is a product without scales.
class GroupByGroupMethod final : public Method {
 public:
  GroupByGroupMethod(const MatmulSpec& spec, std::unique_ptr<Method> unscaled)
      : group_(spec.rhs_quantization.scale->group), unscaled_(std::move(unscaled)) {
    name = unscaled_->name;
    cycles = unscaled_->cycles + 1.5 * spec.rows * spec.depth * ceil_div(spec.columns, group_);
    column_grain = group_ <= 256 && spec.rhs.depth_stride == 1 ? group_ : unscaled_->column_grain;
    depth_grain = unscaled_->depth_grain;
    least_columns = unscaled_->least_columns;
    longest_run = unscaled_->longest_run;
  }

  void run(const Task& task) const override {
    const int64_t rows = task.rows.size();
    const int64_t depth = task.depth.size();
    const Scratch<float> scales(depth);
    const Scratch<float> scaled(rows * depth);
    Task part = task;
    part.lhs = Matrix({.data = reinterpret_cast<const std::byte*>(scaled.data()),
                       .offset = -task.rows.begin * depth - task.depth.begin,
                       .stride = depth,
                       .depth_stride = 1});
    part.rhs.scale = {};
    for (int64_t j = task.columns.begin; j < task.columns.end; j = part.columns.end) {
      const int64_t group = j / group_;
      part.columns = task.columns.part(j, (group + 1) * group_ - j);
      read_block(task.lhs, task.rows, task.depth, scaled.data(), depth);
      read_block(Matrix{task.rhs.scale.ungrouped()}, {group, group + 1}, task.depth, scales.data(),
                 depth);
      NYBBLE_FOR_THIS_CPU(apply_to_groups)(
          GroupOp::Multiply, {scaled.data(), depth, rows, depth, scales.data(), 0, {1, 1}, {1, 1}});
      unscaled_->run(part);
    }
  }

 private:
  int64_t group_;
  std::unique_ptr<Method> unscaled_;
};

// For weights that are contiguous along the columns, where a group is too short a run to read.
class CrossedLineMethod final : public Method {
 public:
  CrossedLineMethod(const MatmulSpec& spec, int64_t group)
      : codes_(codes_of(spec.rhs.type)),
        group_(group),
        kernel_(NYBBLE_FOR_THIS_CPU(crossed_line_kernel)(*weight_format(spec))),
        plain_(tile_method(spec)) {
    name = "planes";
    cycles = 0.2 * spec.rows * spec.columns * spec.depth;
    column_grain = kCrossedStep;
    depth_grain = kLineStreams;
    least_columns = kStripTotals / 2;
    longest_run = kLongestLineRun;
  }

  void run(const Task& task) const override {
    const int64_t depth = task.depth.size();
    const Scratch<float> activations(task.rows.size() * depth);
    read_block(task.lhs, task.rows, task.depth, activations.data(), depth);
    for (int64_t r = 0; r < task.rows.size(); ++r) {
      const RowSizes sizes = NYBBLE_FOR_THIS_CPU(measure_row)(&activations[r * depth], depth);
      if (!is_ordinary(sizes) || !starts_on_bytes(task.rhs.values)) return plain_->run(task);
    }
    const int64_t most = round_up(kStripTotals / task.rows.size(), kCrossedStep);
    const int64_t strip = even_block(task.columns.size(), most, kCrossedStep);
    for (int64_t j = task.columns.begin; j < task.columns.end; j += strip) {
      multiply_strip(task, task.columns.part(j, strip), activations.data());
    }
  }

 private:
  void multiply_strip(const Task& task, Range columns, const float* activations) const {
    const Range groups = groups_of(columns, group_);
    std::vector<int32_t> piece_groups(2 * columns.size() / kCrossedStep);
    for (size_t i = 0; i < piece_groups.size(); ++i) {
      piece_groups[i] = (columns.begin + i * kCrossedStep / 2) / group_ - groups.begin;
    }
    const Scratch<float> totals(task.rows.size() * columns.size());
    std::fill_n(totals.data(), task.rows.size() * columns.size(), 0.0F);
    const Scratch<float> scratch(kLineStreams * (groups.size() + kCrossedStep));
    const Matrix lines = task.rhs.transposed();
    GroupNumberReader numbers(lines, group_, kLineStreams * groups.size(), Offsets::OnWeights);
    CrossedLineJob job{{.codes = &codes_,
                        .line_bytes = lines.values.stride * lines.values.bits / 8,
                        .columns = columns.size(),
                        .scale_type = ElementType::F32,
                        .scales = numbers.scales(),
                        .biases = numbers.biases(),
                        .slopes = numbers.slopes(),
                        .scratch = reinterpret_cast<std::byte*>(scratch.data())},
                       groups.size(),
                       piece_groups.data()};
    for (int64_t k = task.depth.begin; k < task.depth.end; k += kLineStreams) {
      const Range some = task.depth.part(k, kLineStreams);
      numbers.read_columns(some, groups, 0);
      job.lines = some.size();
      job.weights = lines.values.address(k, columns.begin);
      for (int64_t r = 0; r < task.rows.size(); ++r) {
        job.activations = activations + r * task.depth.size() + (k - task.depth.begin);
        job.totals = &totals[r * columns.size()];
        kernel_(job);
      }
    }
    for (int64_t r = 0; r < task.rows.size(); ++r) {
      task.update_row(task.rows.begin + r, columns, &totals[r * columns.size()]);
    }
  }

  const Codes& codes_;
  int64_t group_;
  CrossedLineKernel kernel_;
  std::unique_ptr<Method> plain_;
};

}  // namespace

std::unique_ptr<Method> crossed_group_method(const MatmulSpec& spec) {
  const Quantization& quantization = spec.rhs_quantization;
  if (spec.arithmetic == Arithmetic::Plain || spec.rows > kMostStreamRows || !quantization.scale ||
      quantization.scale->depth_group != 1 || !may_move_scale(spec) ||
      (quantization.zero && quantization.bias) || quantization.high_bits ||
      quantization.outer_scale || quantization.outer_bias || quantization.group_indices) {
    return nullptr;
  }
  const int64_t group = common_group(quantization, &GroupLayout::group, spec.columns);
  if (!quantization.zero && !quantization.bias &&
      (spec.rhs.depth_stride == 1 || group == spec.columns)) {
    MatmulSpec plain = spec;
    plain.rhs_quantization.scale.reset();
    std::unique_ptr<Method> unscaled = stream_method(plain);
    return unscaled ? std::make_unique<GroupByGroupMethod>(spec, std::move(unscaled)) : nullptr;
  }
  if (!takes(spec, kCrossedLines) || spec.rhs.stride != 1 || spec.columns % kCrossedStep != 0 ||
      group % (kCrossedStep / 2) != 0) {
    return nullptr;
  }
  return std::make_unique<CrossedLineMethod>(spec, group);
}

}  // namespace nybble::library
