#include "library/matmul/streams/methods.h"

#include <limits>
#include <numeric>
#include <vector>

#include "base/arithmetic.h"
#include "library/matmul/dense/dots.h"
#include "library/matmul/dense/tiles.h"
#include "library/matmul/operands/weights.h"
#include "library/matmul/streams/kernels.h"
#include "library/scratch.h"

namespace nybble::library {
namespace {

// A column is one run of additions, which must not gather too much error.
constexpr int64_t kMostColumnDepth = 1 << 16;
// To start a column, and to add up its lanes.
constexpr double kColumnCycles = 10;

class StreamMethod : public Method {
 public:
  StreamMethod(const MatmulSpec& spec, const StreamKernels& kernels, std::unique_ptr<Method> plain)
      : kernels_(kernels),
        codes_(codes_of(spec.rhs.type)),
        depth_group_(common_depth_group(spec)),
        in_limbs_(takes(spec, kLimbs)),
        rounds_(in_limbs_ && spec.arithmetic == Arithmetic::EightBit),
        centred_columns_(in_limbs_ && !rounds_ && depth_group_ == spec.depth ? spec.columns : 0),
        plain_(std::move(plain)) {
    name = kernels.name;
    cycles = kernels.cycles * spec.rows * spec.columns * spec.depth;
  }

  const Method& for_weights(const Matrix& rhs) const final {
    if (is_centred(rhs.zero, centred_columns_)) return *plain_;
    return *this;
  }

  void run(const Task& task) const final {
    if (!starts_on_bytes(task.rhs.values)) return plain_->run(task);
    const int64_t depth = task.depth.size();
    const Scratch<float> activations(task.rows.size() * depth);
    read_block(task.lhs, task.rows, task.depth, activations.data(), depth);
    Rows rows;
    for (int64_t r = 0; r < task.rows.size(); ++r) {
      const RowSizes sizes = NYBBLE_FOR_THIS_CPU(measure_row)(&activations[r * depth], depth);
      if (!(in_limbs_ && !rounds_ ? suits_limbs(sizes) : is_ordinary(sizes)))
        return plain_->run(task);
      rows[r] = {&activations[r * depth],
                 rounds_ ? std::numeric_limits<float>::infinity() : limb_tolerance(sizes)};
    }
    multiply(task, rows);
  }

 protected:
  struct Row {
    const float* activations;
    float tolerance;
  };
  using Rows = std::array<Row, kMostStreamRows>;

  virtual void multiply(const Task& task, const Rows& rows) const = 0;

  Offsets offsets() const { return in_limbs_ ? Offsets::OnSums : Offsets::OnWeights; }

  // Whether the kernels can read the scales where they are, if they are contiguous.
  bool streams_scales(const Matrix& weights) const {
    const Array& scale = weights.scale;
    return scale && !weights.zero && !weights.bias && !weights.outer_scale &&
           is_streamed_scale(scale.type) && scale.group == 1 && scale.depth_group == depth_group_;
  }

  const StreamKernels& kernels_;
  const Codes& codes_;
  int64_t depth_group_;

 private:
  bool in_limbs_;
  bool rounds_;              // The activations, to 8 bits.
  int64_t centred_columns_;  // Zero where that question does not arise.
  std::unique_ptr<Method> plain_;
};

// Empty if the columns are not whole steps, or if a piece would span two groups.
std::vector<DepthStep> depth_steps(const MatmulSpec& spec) {
  constexpr int32_t kPiece = kDepthStep / 2;
  std::vector<DepthStep> steps;
  if (common_depth_group(spec) % kPiece != 0 || spec.depth % kDepthStep != 0 ||
      spec.depth > kMostColumnDepth)
    return steps;
  const auto group = static_cast<int32_t>(std::min(common_depth_group(spec), spec.depth));
  for (int32_t k = 0; k < spec.depth; k += kDepthStep)
    steps.push_back({k, k / group, (k + kPiece) / group - k / group});
  return steps;
}

// For weights that are contiguous along the depth. A task's columns are cut into equal streams, of
// which the last may overlap the one before.
class ColumnMethod final : public StreamMethod {
 public:
  ColumnMethod(const MatmulSpec& spec, const StreamKernels& kernels, std::vector<DepthStep> steps)
      : StreamMethod(spec, kernels, dot_method(spec)),
        steps_(std::move(steps)),
        groups_(ceil_div(spec.depth, depth_group_)),
        columns_(spec.columns),
        block_columns_(std::clamp<int64_t>(
            std::min(kBlockNumbers / groups_, kBlockBits / bit_width(spec.rhs.type) / spec.depth),
            1, kBlockColumns)) {
    column_grain = 4 * kColumnStreams;
    cycles += kColumnCycles * spec.rows * spec.columns;
  }

 private:
  using Starts = std::array<int64_t, kColumnStreams>;

  // Of each stream in a block. Its numbers stay in the first-level cache, and its weights in the
  // second.
  static constexpr int64_t kBlockColumns = 64;
  static constexpr int64_t kBlockNumbers = 512;
  static constexpr int64_t kBlockBits = int64_t{8} * 32768;

  void multiply(const Task& task, const Rows& rows) const override {
    const Array& weights = task.rhs.values;
    const int64_t length = ceil_div(task.columns.size(), kColumnStreams);
    Starts starts{};
    GroupNumberReader numbers(task.rhs, depth_group_, kColumnStreams * block_columns_ * groups_,
                              offsets());
    for (int s = 0; s < kColumnStreams; ++s) {
      starts[s] = std::min(task.columns.begin + s * length, task.columns.end - length);
      prefetch(weights.address(starts[s], 0), 512);
      if (streams_scales(task.rhs)) prefetch(task.rhs.scale.address(starts[s], 0), 512);
    }

    const auto step_count = static_cast<int64_t>(steps_.size());
    const int64_t row_bytes = step_count * kernels_.arranged_bytes;
    const Scratch<std::byte> arranged(task.rows.size() * row_bytes);
    for (int64_t r = 0; r < task.rows.size(); ++r) {
      kernels_.arrange(
          {&codes_, steps_.data(), step_count, rows[r].activations, &arranged[r * row_bytes]});
    }

    std::array<float, kBlockColumns * kColumnStreams> sums;
    const Scratch<float> scratch(kColumnStreams * scale_room(groups_));
    const Codes codes = codes_of(weights.type, weights.table);
    ColumnJob job{.codes = &codes,
                  .step_count = step_count,
                  .column_bytes = weights.stride * weights.bits / 8,
                  .groups = groups_,
                  .biases = numbers.biases(),
                  .slopes = numbers.slopes(),
                  .scratch = scratch.data(),
                  .sums = sums.data()};
    for (int64_t done = 0; done < length; done += job.columns) {
      job.columns = std::min(block_columns_, length - done);
      place_block(task.rhs, starts, done, numbers, job);
      for (int64_t r = 0; r < task.rows.size(); ++r) {
        job.steps = &arranged[r * row_bytes];
        kernels_.multiply_columns(job);
        for (int s = 0; s < kColumnStreams; ++s) {
          const int64_t first = starts[s] + done;
          const int64_t repeated = std::max<int64_t>(task.columns.begin + s * length - first, 0);
          task.update_row(task.rows.begin + r, {first + repeated, first + job.columns},
                          sums.data() + std::min(repeated, job.columns - 1) * kColumnStreams + s,
                          kColumnStreams);
        }
      }
    }
  }

  // May shorten the block.
  void place_block(const Matrix& weights, const Starts& starts, int64_t done,
                   GroupNumberReader& numbers, ColumnJob& job) const {
    const Array& scale = weights.scale;
    // The kernels read a little past each column's scales, which the last columns do not allow.
    const int64_t safe_columns = columns_ - ceil_div(kMostLanes, groups_) - (starts.back() + done);
    const bool in_place = streams_scales(weights) && scale.stride >= groups_ && safe_columns > 0 &&
                          (scale.depth_stride == 1 || groups_ == 1);
    if (in_place) job.columns = std::min(job.columns, safe_columns);
    job.scale_type = in_place ? scale.type : ElementType::F32;
    job.scale_bytes = in_place ? scale.bits / 8 : 4;
    job.scale_stride = in_place ? scale.stride : groups_;
    for (int s = 0; s < kColumnStreams; ++s) {
      const int64_t first = starts[s] + done;
      const int64_t place = s * job.columns * groups_;
      if (!in_place) numbers.read_columns({first, first + job.columns}, {0, groups_}, place);
      job.weights[s] = weights.values.address(first, 0);
      job.scales[s] = in_place ? scale.address(first, 0) : numbers.scales() + 4 * place;
    }
  }

  std::vector<DepthStep> steps_;
  int64_t groups_;
  int64_t columns_;
  int64_t block_columns_;
};

// For weights that are contiguous along the columns.
class LineMethod final : public StreamMethod {
 public:
  LineMethod(const MatmulSpec& spec, const StreamKernels& kernels)
      : StreamMethod(spec, kernels, tile_method(spec)),
        strip_columns_(std::max<int64_t>(kStripTotals / spec.rows, 4 * kernels.step_columns)),
        totals_(kernels.step_columns) {
    column_grain = kernels.step_columns;
    depth_grain = depth_group_ < spec.depth ? std::lcm(depth_group_, kLineStreams) : 256;
    least_columns = kStripTotals / 2;
    longest_run = kLongestLineRun;
    // Short groups leave streams idle.
    cycles *= 1 + 4.0 / std::min<int64_t>(depth_group_, kernels.most_lines);
    for (int i = 0; i < kernels.step_columns; ++i) totals_[kernels.column_of_total(i)] = i;
  }

 private:
  void multiply(const Task& task, const Rows& rows) const override {
    const int64_t strip = even_block(task.columns.size(), strip_columns_, kernels_.step_columns);
    for (int64_t j = task.columns.begin; j < task.columns.end; j += strip) {
      multiply_strip(task, task.columns.part(j, strip), rows);
    }
  }

  void multiply_strip(const Task& task, Range wanted, const Rows& rows) const {
    // A last strip of less than a step reaches back into the one before.
    const Range columns{std::min(wanted.begin, wanted.end - kernels_.step_columns), wanted.end};
    const Array& weights = task.rhs.values;
    const int64_t count = round_up(columns.size(), kernels_.step_columns);
    const Scratch<float> totals(task.rows.size() * count);
    std::fill_n(totals.data(), task.rows.size() * count, 0.0F);
    const Scratch<std::byte> scratch(8 * count);
    GroupNumberReader numbers(task.rhs, depth_group_, columns.size(), offsets());
    const bool in_place = streams_scales(task.rhs) && task.rhs.scale.stride == 1;
    const Codes codes = codes_of(weights.type, weights.table);
    LineJob job{.codes = &codes,
                .line_bytes = weights.depth_stride * weights.bits / 8,
                .columns = columns.size(),
                .scale_type = in_place ? task.rhs.scale.type : ElementType::F32,
                .scale_bytes = in_place ? task.rhs.scale.bits / 8 : 4,
                .scales = numbers.scales(),
                .biases = numbers.biases(),
                .slopes = numbers.slopes(),
                .scratch = scratch.data()};
    for (int64_t k = task.depth.begin; k < task.depth.end; k += job.lines) {
      const int64_t group = k / depth_group_;
      if (in_place) {
        job.scales = task.rhs.scale.address(columns.begin, group);
      } else if (k == task.depth.begin || k % depth_group_ == 0) {
        numbers.read_line(group, columns);
      }
      job.lines =
          std::min({task.depth.end, (group + 1) * depth_group_, k + kernels_.most_lines}) - k;
      job.weights = weights.address(columns.begin, k);
      for (int64_t r = 0; r < task.rows.size(); ++r) {
        job.activations = rows[r].activations + (k - task.depth.begin);
        job.tolerance = rows[r].tolerance;
        job.totals = &totals[r * count];
        kernels_.multiply_lines(job);
      }
    }
    for (int64_t r = 0; r < task.rows.size(); ++r) {
      store_totals(task, task.rows.begin + r, columns, wanted.begin, &totals[r * count]);
    }
  }

  void store_totals(const Task& task, int64_t row, Range columns, int64_t first_wanted,
                    const float* totals) const {
    const int64_t step = kernels_.step_columns;
    for (int64_t j = columns.begin; j < columns.end; j += step, totals += step) {
      const int64_t first = std::min(j, columns.end - step);
      for (int64_t column = std::max(j, first_wanted); column < first + step; ++column) {
        update(*task.result<float>(row, column), totals[totals_[column - first]], task.mode);
      }
    }
  }

  int64_t strip_columns_;
  std::vector<int> totals_;  // For each column of a step.
};

const StreamKernels* kernels_for(const MatmulSpec& spec) {
  if (spec.arithmetic == Arithmetic::Plain &&
      (takes(spec, kLimbs) || spec.rhs_quantization.any())) {
    return nullptr;
  }
  const bool has_two_offsets = spec.rhs_quantization.zero && spec.rhs_quantization.bias;
  if (!may_move_scale(spec) || (has_two_offsets && !takes(spec, kLimbs))) return nullptr;
  const WeightFormat& format = *weight_format(spec);
  if (!format.takes(kLimbs)) return NYBBLE_FOR_THIS_CPU(plane_kernels)(format);
  return NYBBLE_FOR_THIS_CPU(limb_kernels)(format, spec.arithmetic == Arithmetic::EightBit);
}

}  // namespace

std::unique_ptr<Method> stream_method(const MatmulSpec& spec) {
  if (spec.type != ElementType::F32 || spec.rows > kMostStreamRows ||
      weight_format(spec) == nullptr || spec.rhs_quantization.high_bits)
    return nullptr;
  const StreamKernels* kernels = kernels_for(spec);
  if (kernels == nullptr) return nullptr;
  if (spec.rhs.depth_stride == 1) {
    if (takes(spec, kLimbs)) return nullptr;
    std::vector<DepthStep> steps = depth_steps(spec);
    if (steps.empty()) return nullptr;
    return std::make_unique<ColumnMethod>(spec, *kernels, std::move(steps));
  }
  const bool fills_steps =
      spec.columns >= kernels->step_columns && spec.columns * bit_width(spec.rhs.type) % 8 == 0;
  if (spec.rhs.stride != 1 || !fills_steps || common_depth_group(spec) < kLineStreams)
    return nullptr;
  return std::make_unique<LineMethod>(spec, *kernels);
}

}  // namespace nybble::library
