#include "library/matmul/integer_tiles/row_streams.h"

#include "library/matmul/operands/weights.h"
#include "library/matmul/words/word_weights.h"
#include "library/scratch.h"

namespace nybble::library {
namespace {

// In bytes, within a stream.
constexpr int64_t kValuesAhead = 384;
constexpr int64_t kOthersAhead = 256;
// Of a stream, between two readings of numbers. Changing arrays more often slowed memory by a
// fifth.
constexpr int64_t kWeightsAtOnce = 16384;
constexpr int64_t kLeastLength = 3;

}  // namespace

RowStreams::RowStreams(const Task& task, const WordFormat& format, const TakenZero& zero,
                       int64_t lanes)
    : task_(task), format_(format), zero_(zero), lanes_(lanes) {
  const Matrix& weights = task.rhs;
  const int64_t depth = task.depth.size();
  if (lanes == 0 || task.depth.begin != 0 || depth % kBlock != 0 || weights.values.stride < depth ||
      (weights.high_bits && weights.high_bits.stride < depth)) {
    return;
  }
  group_ = std::min(depth_group_of(weights), depth);
  groups_ = ceil_div(depth, group_);
  if (!suits(weights.scale, weights.outer_scale) || !suits(weights.bias, weights.outer_bias) ||
      (zero.remains && !suits(weights.zero, {}))) {
    return;
  }
  // An odd length keeps the streams apart in the cache.
  const int64_t length = ((task.columns.size() - kWordRunBytes) / lanes - 1) | 1;
  if (length >= kLeastLength) length_ = length;
}

// Whether the numbers of a stream are one run, which the kernel can read.
bool RowStreams::suits(const Array& term, const Array& outer) const {
  const auto is_run = [&](const Array& array, int64_t count) {
    return array.group == 1 && array.stride == count && (array.depth_stride == 1 || count == 1) &&
           array.offset * array.bits % 8 == 0 && count * array.bits % 8 == 0;
  };
  if (!term) return true;
  if (!is_run(term, groups_) || std::min(term.depth_group, task_.depth.size()) != group_ ||
      !transposes_numbers(term.type, static_cast<bool>(outer))) {
    return false;
  }
  const int64_t run = outer.depth_group / group_;
  return !outer || (run * term.bits % 32 == 0 && groups_ % run == 0 &&
                    is_run(outer, groups_ / run) && transposes_numbers(outer.type, false));
}

WordColumns RowStreams::streams_of(const Array& array, int64_t column, int64_t ahead) const {
  const int64_t column_bytes = array.stride * array.bits / 8;
  return {array.address(task_.columns.begin + column, 0), length_ * column_bytes, column_bytes,
          ahead};
}

void RowStreams::fetch_starts() const {
  if (length_ == 0) return;
  const auto fetch = [&](const Array& array, int64_t bytes) {
    const WordColumns streams = streams_of(array, 0, 0);
    for (int64_t lane = 0; lane < lanes_; ++lane)
      prefetch(streams.data + lane * streams.stride, bytes);
  };
  for_each_term(
      [&](TermInfo /*info*/, const Array& term) {
        if (term && term.stride != 0) fetch(term, 1);
      },
      task_.rhs);
  fetch(task_.rhs.values, kOthersAhead / 2);
}

void RowStreams::read_term(const Array& term, const Array& outer, int64_t column, int64_t count,
                           float* outer_room, float* out) const {
  NumberBlock job{.type = term.type,
                  .numbers = streams_of(term, column, kOthersAhead),
                  .columns = lanes_,
                  .groups = count * groups_,
                  .out = out,
                  .out_stride = lanes_};
  if (outer) {
    words_.transpose_numbers({.type = outer.type,
                              .numbers = streams_of(outer, column, kOthersAhead / 2),
                              .columns = lanes_,
                              .groups = count * outer.stride,
                              .out = outer_room,
                              .out_stride = lanes_});
    job.outer = outer_room;
    job.outer_words = outer.depth_group / group_ * term.bits / 32;
  }
  words_.transpose_numbers(job);
}

void RowStreams::multiply(const IntegerKernels& kernels, IntegerStrip job) const {
  const Matrix& weights = task_.rhs;
  const int64_t blocks = task_.depth.size() / kBlock;
  const int64_t at_once = std::min(ceil_div(kWeightsAtOnce, task_.depth.size()), length_);
  const int64_t room = (at_once * groups_ + kRunNumbers) * lanes_;
  const Scratch<float> numbers(4 * room + length_ * lanes_);
  float* const scales = numbers.data();
  float* const biases = scales + room;
  float* const zeros = biases + room;
  float* const outer = zeros + room;
  float* const totals = outer + room;
  if (!weights.scale) std::fill_n(scales, room, 1.0F);
  std::fill_n(totals, length_ * lanes_, 0.0F);
  const Scratch<int32_t> places(2 * blocks);
  place_numbers(task_.depth, group_, lanes_, places.data());
  job.scales = scales;
  job.number_places = places.data();
  job.number_vector_stride = groups_ * lanes_;
  const bool reads_zeros = zero_.remains && weights.zero;
  for (int64_t column = 0; column < length_; column += at_once) {
    const int64_t count = std::min(at_once, length_ - column);
    if (weights.scale) read_term(weights.scale, weights.outer_scale, column, count, outer, scales);
    if (weights.bias) read_term(weights.bias, weights.outer_bias, column, count, outer, biases);
    if (reads_zeros) read_term(weights.zero, {}, column, count, outer, zeros);
    job.biases =
        zero_.fold(reads_zeros ? zeros : nullptr, scales, biases, count * groups_ * lanes_);
    job.words = {
        &format_, streams_of(weights.values, column, kValuesAhead),
        weights.high_bits ? streams_of(weights.high_bits, column, kOthersAhead) : WordColumns(),
        count * lanes_, blocks};
    job.totals = totals + column * lanes_;
    kernels.multiply_row(job);
  }
  for (int64_t lane = 0; lane < lanes_; ++lane) {
    task_.update_row(task_.rows.begin,
                     columns().part(task_.columns.begin + lane * length_, length_), totals + lane,
                     lanes_);
  }
}

}  // namespace nybble::library
