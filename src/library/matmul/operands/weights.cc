#include "library/matmul/operands/weights.h"

#include <numeric>

#include "library/matmul/operands/decode.h"

namespace nybble::library {
namespace {

constexpr int64_t kPadding = 16;

}  // namespace

int64_t common_group(const Quantization& quantization, int64_t GroupLayout::* axis, int64_t size) {
  int64_t common = 0;
  for_each_term(
      [&](TermInfo term, const std::optional<GroupLayout>& groups) {
        if (term.span == Span::Group && groups && (*groups).*axis < size)
          common = std::gcd(common, (*groups).*axis);
      },
      quantization);
  return common == 0 ? size : common;
}

bool is_centred(const Array& zero, int64_t columns) {
  if (columns == 0 || !zero || !is_float(zero.type)) return false;
  const Range groups = groups_of({0, columns}, zero.group);
  const Scratch<float> zeros(groups.size());
  read_block(Matrix{zero.ungrouped().transposed()}, {0, 1}, groups, zeros.data(), groups.size());
  int fractions = 0;
  for (int64_t i = 0; i < groups.size(); ++i)
    fractions |= static_cast<int>(zeros[i] + 0x1.8p23F - 0x1.8p23F != zeros[i]);
  return fractions != 0;
}

GroupNumberReader::GroupNumberReader(const Matrix& weights, int64_t depth_group, int64_t capacity,
                                     Offsets offsets)
    : weights_(weights),
      depth_group_(depth_group),
      scales_(capacity + kPadding),
      biases_(weights.zero || weights.bias ? capacity + kPadding : 0),
      slopes_(biases() != nullptr && offsets == Offsets::OnWeights ? capacity + kPadding : 0),
      zeros_(weights.zero ? capacity : 0) {
  if (!weights.scale || slopes() != nullptr) std::fill_n(scales_.data(), capacity, 1.0F);
  if (slopes() != nullptr) std::fill_n(slopes_.data(), capacity, 1.0F);
}

void GroupNumberReader::read(Range columns, Range groups, bool by_line, int64_t place) {
  const int64_t count = columns.size() * groups.size();
  const bool on_weights = slopes() != nullptr;
  float* const scales = &(on_weights && weights_.bias ? slopes_ : scales_)[place];
  if (weights_.scale)
    read_array(weights_.scale, weights_.outer_scale, columns, groups, by_line, scales);
  if (weights_.bias)
    read_array(weights_.bias, weights_.outer_bias, columns, groups, by_line, &biases_[place]);
  if (!weights_.zero) return;
  read_array(weights_.zero, {}, columns, groups, by_line, zeros_.data());
  NYBBLE_FOR_THIS_CPU(fold_zeros)(zeros_.data(), 0, on_weights ? &slopes_[place] : scales, count,
                                  static_cast<bool>(weights_.bias), &biases_[place]);
}

void GroupNumberReader::read_array(const Array& array, const Array& outer, Range columns,
                                   Range groups, bool by_line, float* out) const {
  if (array.group == 1 && array.depth_group == depth_group_) {
    const Matrix numbers = group_numbers(array, outer, 1, depth_group_);
    if (by_line) return read_block(numbers.transposed(), groups, columns, out, columns.size());
    return read_block(numbers, columns, groups, out, groups.size());
  }
  // Coarser groups: read each number once, and repeat it.
  const Range own_columns = groups_of(columns, array.group);
  const auto own_group = [&](int64_t group) { return group * depth_group_ / array.depth_group; };
  const Range own_groups{own_group(groups.begin), own_group(groups.end - 1) + 1};
  const Scratch<float> own(own_columns.size() * own_groups.size());
  read_block(group_numbers(array, outer, array.group, array.depth_group), own_columns, own_groups,
             own.data(), own_groups.size());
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

}  // namespace nybble::library
