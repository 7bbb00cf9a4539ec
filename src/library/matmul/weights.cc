#include "library/matmul/weights.h"

#include <bit>
#include <numeric>

#include "base/arithmetic.h"

namespace nybble::library {
namespace {

constexpr int64_t kPadding = 16;

}  // namespace

int64_t common_depth_group(const MatmulSpec& spec) {
  const Quantization& quantization = spec.rhs_quantization;
  int64_t common = 0;
  for (const auto* groups : {&quantization.zero, &quantization.scale, &quantization.bias}) {
    if (*groups && (*groups)->depth_group < spec.depth) {
      common = std::gcd(common, (*groups)->depth_group);
    }
  }
  return common == 0 ? spec.depth : common;
}

bool starts_on_bytes(const Array& array) {
  const int64_t line_stride = array.depth_stride == 1 ? array.stride : array.depth_stride;
  return array.offset * array.bits % 8 == 0 && line_stride * array.bits % 8 == 0;
}

bool are_ordinary(const float* activations, int64_t rows, int64_t depth, float unit) {
  const float limit = unit > 0x1p27F ? 0x1p127F / unit : 0x1p100F;
  for (int64_t r = 0; r < rows; ++r) {
    const auto greatest = std::bit_cast<float>(
        NYBBLE_FOR_THIS_CPU(greatest_magnitude)(activations + r * depth, depth));
    if (greatest != 0 && !(greatest > 0x1p-60F && greatest < limit)) return false;
  }
  return true;
}

GroupNumberReader::GroupNumberReader(const Matrix& weights, int64_t depth_group, int64_t capacity)
    : weights_(weights),
      depth_group_(depth_group),
      scales_(capacity + kPadding),
      biases_(weights.zero || weights.bias ? capacity + kPadding : 0),
      zeros_(weights.zero ? capacity : 0) {
  if (!weights.scale) std::fill_n(scales_.data(), capacity, 1.0F);
}

void GroupNumberReader::prefetch_line(int64_t group, Range columns) const {
  const Array& scale = weights_.scale;
  if (!scale || scale.group != 1 || scale.stride != 1) return;
  const std::byte* line = scale.address(columns.begin, group * depth_group_ / scale.depth_group);
  // The processor follows on from a start.
  const int64_t bytes = std::min<int64_t>(columns.size() * scale.bits / 8, 512);
  for (int64_t byte = 0; byte < bytes; byte += 64) __builtin_prefetch(line + byte);
}

void GroupNumberReader::read(Range columns, Range groups, bool by_line) {
  const int64_t count = columns.size() * groups.size();
  if (weights_.scale) read_array(weights_.scale, columns, groups, by_line, scales_.data());
  if (weights_.bias) read_array(weights_.bias, columns, groups, by_line, biases_.data());
  if (!weights_.zero) return;
  read_array(weights_.zero, columns, groups, by_line, zeros_.data());
  if (!weights_.bias) std::fill_n(biases_.data(), count, 0.0F);
  for (int64_t i = 0; i < count; ++i) biases_[i] -= zeros_[i] * scales_[i];
}

void GroupNumberReader::read_array(const Array& array, Range columns, Range groups, bool by_line,
                                   float* out) const {
  if (array.group == 1 && array.depth_group == depth_group_) {
    const Matrix numbers{array.ungrouped()};
    if (by_line) return read_block(numbers.transposed(), groups, columns, out, columns.size());
    return read_block(numbers, columns, groups, out, groups.size());
  }
  // Coarser groups: read each number once, and repeat it.
  const Range own_columns{columns.begin / array.group, (columns.end - 1) / array.group + 1};
  const auto own_group = [&](int64_t group) { return group * depth_group_ / array.depth_group; };
  const Range own_groups{own_group(groups.begin), own_group(groups.end - 1) + 1};
  const Scratch<float> own(own_columns.size() * own_groups.size());
  read_block(Matrix{array.ungrouped()}, own_columns, own_groups, own.data(), own_groups.size());
  for (int64_t g = 0; g < groups.size(); ++g) {
    const float* number = &own[own_group(groups.begin + g) - own_groups.begin];
    int64_t left = (own_columns.begin + 1) * array.group - columns.begin;
    for (int64_t j = 0; j < columns.size(); ++j) {
      out[j * groups.size() + g] = *number;
      if (--left > 0) continue;
      number += own_groups.size();
      left = array.group;
    }
  }
}

DepthSteps::DepthSteps(const MatmulSpec& spec, int lanes, int64_t word, int group_window) {
  const int bits = bit_width(spec.rhs.type);
  const int64_t vector = lanes * word;
  const int64_t group = common_depth_group(spec);
  const bool words_fit = group % word == 0 && spec.depth % word == 0;
  if (!words_fit || spec.depth < vector || spec.depth > int64_t{1} << 24) return;
  for (int64_t k = 0; k < spec.depth; k += vector) {
    const int64_t first = std::min(k, spec.depth - vector);
    const int64_t first_group = first / group;
    if ((first + vector - 1) / group - first_group >= group_window) {
      steps_.clear();
      return;
    }
    steps_.push_back({static_cast<int32_t>(first * bits / 8), static_cast<int32_t>(first_group)});
    for (int lane = 0; lane < lanes; ++lane) {
      lane_groups_.push_back((first + lane * word) / group - first_group);
    }
  }
}

void multiply_by_columns(const Task& task, const DepthSteps& steps, int64_t depth_group,
                         ColumnJob job, void (*kernel)(const ColumnJob&)) {
  const Array& weights = task.rhs.values;
  const Array& scale = task.rhs.scale;
  const int64_t groups = ceil_div(task.depth.size(), depth_group);
  // The numbers of a block of columns are decoded together, while those of the next are fetched.
  const int64_t block = std::clamp<int64_t>(512 / groups / kPlaneColumns * kPlaneColumns,
                                            kPlaneColumns, kBlockColumns - kPlaneColumns);
  GroupNumberReader numbers(task.rhs, depth_group, block * groups);
  const bool prefetches_scales = scale && scale.group == 1 && scale.depth_stride == 1;
  std::array<float, kMostPlaneRows * kBlockColumns> sums;
  job.steps = steps.steps();
  job.lane_groups = steps.lane_groups();
  job.step_count = steps.count();
  job.column_bytes = weights.stride * weights.bits / 8;
  job.scales = numbers.scales();
  job.biases = numbers.biases();
  job.groups = groups;
  job.weight_prefetch =
      ceil_div(768 * 8, task.depth.size() * weights.bits) * kPlaneColumns * job.column_bytes;
  job.scale_prefetch_step =
      prefetches_scales ? ceil_div(kPlaneColumns * groups * scale.bits / 8, steps.count()) : 0;
  job.sums = sums.data();
  for (int64_t first = task.columns.begin; first < task.columns.end; first += block) {
    const Range columns = task.columns.part(first, block);
    numbers.read_columns(columns, groups);
    job.weights = weights.address(first, 0);
    job.columns = columns.size();
    job.scale_prefetch = prefetches_scales ? scale.address(columns.end, 0) : job.weights;
    kernel(job);
    for (int64_t r = 0; r < job.rows; ++r) {
      task.update_row(task.rows.begin + r, columns, &sums[r * kBlockColumns]);
    }
  }
}

}  // namespace nybble::library
