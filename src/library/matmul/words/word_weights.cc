#include "library/matmul/words/word_weights.h"

#include <cstring>
#include <numeric>

#include "base/arithmetic.h"

namespace nybble::library {
namespace {

constexpr int64_t kNoGroups = int64_t{1} << 60;

bool has_word_columns(const Array& array) {
  return array.depth_stride == 1 && array.stride >= 0 && starts_on_bytes(array);
}

// The bytes that the kernels read of a column, in whole units of elements.
int64_t run_bytes(const Array& array, int64_t count, int64_t unit) {
  return round_up(ceil_div(round_up(count, unit) * array.bits, 8), kWordRunBytes);
}

bool is_grouped(const Array& term) { return term && term.depth_stride != 0; }

// The number of groups that the indices pick from, or zero unless all grouped terms follow them.
int64_t gathered_groups(const Matrix& weights) {
  int64_t count = 0;
  for (const Array* term : {&weights.zero, &weights.scale, &weights.bias}) {
    if (!is_grouped(*term)) continue;
    if (term->gathered == 0 || (count != 0 && count != term->gathered)) return 0;
    count = term->gathered;
  }
  return count;
}

}  // namespace

int64_t depth_group_of(const Matrix& weights) {
  int64_t common = 0;
  for (const Array* term : {&weights.zero, &weights.scale, &weights.bias}) {
    if (is_grouped(*term)) common = std::gcd(common, term->depth_group);
  }
  return common == 0 ? kNoGroups : common;
}

void place_numbers(Range depth, int64_t group, int64_t stride, int32_t* places) {
  int64_t end = (depth.begin / group + 1) * group;
  int64_t place = 0;
  for (int64_t k = depth.begin; k < round_up(depth.end, kBlock); k += kBlock / 2) {
    if (k >= end && end < depth.end) {
      place += stride;
      end += group;
    }
    *places++ = static_cast<int32_t>(place);
  }
}

bool lies_in_words(const Matrix& weights) {
  const Array& values = weights.values;
  if (values.depth_run > 1) {
    return values.stride == values.depth_run && values.offset * values.bits % 8 == 0 &&
           values.depth_stride > 0 && !weights.high_bits;
  }
  return has_word_columns(values) && (!weights.high_bits || has_word_columns(weights.high_bits));
}

WordWeights::WordWeights(const Matrix& weights, const WordFormat& format, Range columns,
                         int64_t most_columns, int64_t most_depth)
    : weights_(weights),
      format_(format),
      columns_(columns),
      group_(depth_group_of(weights)),
      gathered_(gathered_groups(weights)),
      stride_(round_up(most_columns, kernels_.lanes)),
      number_room_(stride_ * ((gathered_ > 0 ? gathered_ : most_depth / group_) + 2 + kRunNumbers)),
      value_room_(stride_ * run_bytes(weights.values, most_depth, kBlock)),
      places_(gathered_ > 0 ? most_depth : 2 * ceil_div(most_depth, kBlock)),
      zeros_(weights.zero ? number_room_ : 0),
      scales_(number_room_),
      biases_(number_room_),
      outer_(weights.outer_scale || weights.outer_bias ? number_room_ : 0),
      edges_(2 * value_room_ + number_room_ * sizeof(float)) {}

WordColumns WordWeights::place(const Array& array, Range columns, Range along, int64_t unit,
                               std::byte* room) const {
  const std::byte* const first = array.address(columns.begin, along.begin);
  const int64_t stride = array.stride * array.bits / 8;
  const int64_t bytes = ceil_div(along.size() * array.bits, 8);
  const int64_t reach = run_bytes(array, along.size(), unit);
  const int64_t spare_columns =
      columns_.end - columns.begin - round_up(columns.size(), kernels_.lanes);
  const bool is_crossed = array.depth_run > 1;
  const int64_t line_stride = is_crossed ? stride * array.depth_stride : 0;
  // The kernels that multiply fetch the values themselves.
  const int64_t ahead = &array == &weights_.values ? 0 : stride_ * stride;
  if (spare_columns >= 0 && reach - bytes <= (is_crossed ? 0 : spare_columns * stride))
    return {first, stride, kernels_.lanes * stride, ahead, line_stride};

  std::memset(room, 0, stride_ * reach);
  if (is_crossed) {
    for (int64_t line = 0; line * stride < bytes; ++line)
      std::memcpy(room + line * stride * stride_, first + line * line_stride,
                  stride * columns.size());
    return {room, stride, kernels_.lanes * stride, 0, stride * stride_};
  }
  for (int64_t j = 0; j < columns.size(); ++j)
    std::memcpy(room + j * reach, first + j * stride, bytes);
  return {room, reach, kernels_.lanes * reach};
}

WordBlock WordWeights::words(Range columns, Range depth) {
  const Array& high = weights_.high_bits;
  return {&format_, place(weights_.values, columns, depth, kBlock, edges_.data()),
          high ? place(high, columns, depth, kBlock, &edges_[value_room_]) : WordColumns{},
          columns.size(), ceil_div(depth.size(), kBlock)};
}

void WordWeights::read_numbers(Range columns, Range depth, bool with_zeros) {
  if (gathered_ > 0) {
    groups_ = {0, gathered_};
    const auto* picks =
        reinterpret_cast<const int32_t*>(weights_.group_indices.address(0, depth.begin));
    for (int64_t k = 0; k < depth.size(); ++k)
      places_[k] = static_cast<int32_t>(picks[k] * stride_);
    if (!weights_.scale) std::fill_n(scales(), gathered_ * stride_, 1.0F);
  } else if (depth.begin != depth_.begin || depth.end != depth_.end) {
    depth_ = depth;
    groups_ = groups_of(depth, group_);
    place_numbers(depth, group_, stride_, places_.data());
    if (!weights_.scale) std::fill_n(scales(), groups_.size() * stride_, 1.0F);
  }
  if (weights_.scale) read_term(weights_.scale, weights_.outer_scale, columns, scales());
  if (weights_.bias) read_term(weights_.bias, weights_.outer_bias, columns, biases());
  if (weights_.zero && with_zeros) read_term(weights_.zero, {}, columns, zeros());
}

void WordWeights::read_term(const Array& term, const Array& outer, Range columns,
                            float* out) const {
  const bool is_finest = term.group == 1 && (term.depth_group == group_ || !is_grouped(term));
  NumberBlock job{.out = out};
  if (is_finest && !outer && transpose_term(term, columns, groups_, job)) return;
  if (is_finest && outer && outer.group == 1 && is_grouped(term)) {
    const int64_t run = outer.depth_group / group_;
    job.outer = outer_.data();
    job.outer_words = run * term.bits / 32;
    if (run * term.bits % 32 == 0 && groups_.begin % run == 0 &&
        transpose_term(outer, columns, groups_of(groups_, run), {.out = outer_.data()}) &&
        transpose_term(term, columns, groups_, job)) {
      return;
    }
  }
  read_block(group_numbers(term, outer, 1, group_).transposed(), groups_, columns, out, stride_);
}

bool WordWeights::transpose_term(const Array& term, Range columns, Range groups,
                                 NumberBlock job) const {
  Array numbers = term.ungrouped();
  if (groups.size() == 1 && numbers.depth_stride == 0) {
    groups = {0, 1};
    numbers.depth_stride = 1;
  }
  if (!has_word_columns(numbers) || numbers.stride <= 1 || groups.begin * term.bits % 8 != 0 ||
      !transposes_numbers(term.type, job.outer != nullptr)) {
    return false;
  }
  job.type = term.type;
  job.numbers = place(numbers, columns, groups, 1, &edges_[2 * value_room_]);
  job.columns = columns.size();
  job.groups = groups.size();
  job.out_stride = stride_;
  kernels_.transpose_numbers(job);
  return true;
}

int64_t decode_words(const Matrix& weights, Range columns, Range depth, float* out,
                     int64_t stride) {
  const WordKernels& kernels = NYBBLE_FOR_THIS_CPU(word_kernels());
  std::optional<WordFormat> format = word_format(weights);
  const std::optional<int> zero = uniform_zero(weights);
  columns.end -= columns.size() % kernels.lanes;
  // A fractional zero would be rounded once the offset is added.
  const bool is_zero_whole =
      !weights.zero || is_integer(weights.zero.type) || (format && format->offset == 0) || zero;
  const bool is_gathered = gathered_groups(weights) > 0;
  if (!format || !lies_in_words(weights) || weights.factor || !is_zero_whole ||
      columns.size() == 0 || depth.begin % kBlock != 0 || depth.size() < kBlock ||
      (!is_gathered && depth_group_of(weights) % format->layout().least_group() != 0)) {
    return 0;
  }
  format->offset += static_cast<int>(zero.value_or(0) / format->step);
  constexpr int64_t kMostDepth = kMostDecodedBlocks * kBlock;
  WordWeights words(weights, *format, columns, columns.size(), kMostDepth);
  for (int64_t k = depth.begin; k < depth.end; k += kMostDepth, out += kMostDepth * stride) {
    const Range part = depth.part(k, kMostDepth);
    words.read_numbers(columns, part, !zero);
    kernels.decode({words.words(columns, part), part.size(), zero ? nullptr : words.zeros(),
                    words.scales(), weights.bias ? words.biases() : nullptr, words.number_places(),
                    is_gathered, out, stride});
  }
  return columns.size();
}

}  // namespace nybble::library
