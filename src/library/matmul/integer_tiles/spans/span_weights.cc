#include "library/matmul/integer_tiles/spans/span_weights.h"

#include "library/matmul/operands/weights.h"

namespace nybble::library {
namespace {

// On Zen 5, one stream with this lead is a third faster than sixteen short ones.
constexpr int64_t kBytesAhead = 4096;
// The values that were fetched ahead must keep memory busy while the numbers of so many are read.
constexpr int64_t kWeightsAtOnce = 8192;
constexpr Array kAbsent;

}  // namespace

SpanWeights::SpanWeights(const SpanKernels& kernels, int lanes, const Task& task,
                         const TakenZero& zero)
    : kernels_(kernels),
      task_(task),
      zero_(zero),
      shape_{lanes, kBlock / kernels.parts, groups_of(task.depth, kBlock / kernels.parts),
             task.columns, ceil_div(kWeightsAtOnce, task.depth.size())},
      whole_spans_(task.depth.size() / (kBlock * lanes)),
      scales_(shape_, task.rhs.scale, task.rhs.outer_scale),
      biases_(shape_, task.rhs.bias, task.rhs.outer_bias),
      zeros_(shape_, zero.remains ? task.rhs.zero : kAbsent, kAbsent) {
  if (!scales_) std::fill_n(scales_.numbers(), shape_.room(), 1.0F);
}

SpanCodes SpanWeights::codes_of(const Array& array, int64_t column) const {
  if (!array) return {};
  const int64_t last = task_.depth.size() - whole_spans_ * kBlock * shape_.lanes;
  const int64_t stride = array.stride * array.bits / 8;
  const int64_t bytes = ceil_div(task_.depth.size() * array.bits, 8);
  const int64_t ahead = stride == bytes ? kBytesAhead : ceil_div(kBytesAhead, bytes) * stride;
  return {array.address(column, task_.depth.begin), stride, ahead, ceil_div(last * array.bits, 8)};
}

void SpanWeights::fetch_starts() const {
  for (const SpanTerm* term : {&scales_, &biases_, &zeros_}) term->fetch_start();
  for (const Array* codes : {&task_.rhs.values, &task_.rhs.high_bits}) {
    if (*codes) prefetch(codes_of(*codes, task_.columns.begin).data, kBytesAhead / 2);
  }
}

void SpanWeights::multiply_rows(SpanStrip job) const {
  for (int64_t left = task_.rows.size(); left > 0; left -= kSpanRows) {
    kernels_.multiply[std::min(left, kSpanRows) - 1](job);
    job.activations += kSpanRows * job.row_stride;
    job.totals += kSpanRows * job.total_stride;
  }
}

void SpanWeights::multiply(Range columns, SpanStrip job) const {
  const int64_t at_once = shape_.columns_at_once;
  job.whole_spans = whole_spans_;
  job.parts = shape_.parts.size();
  job.last_parts = job.parts - whole_spans_ * shape_.lanes * kernels_.parts;
  job.scales = scales_.numbers();
  job.values = codes_of(task_.rhs.values, columns.begin);
  job.high_bits = codes_of(task_.rhs.high_bits, columns.begin);
  for (int64_t j = columns.begin; j < columns.end; j += at_once) {
    const Range some = columns.part(j, at_once);
    for (const SpanTerm* term : {&scales_, &biases_, &zeros_}) {
      if (*term) term->read(some);
    }
    job.biases = zero_.fold(zeros_ ? zeros_.numbers() : nullptr, job.scales, biases_.numbers(),
                            some.size() * job.parts);
    job.columns = some.size();
    multiply_rows(job);
    job.values.data += at_once * job.values.stride;
    job.high_bits.data += at_once * job.high_bits.stride;
    job.totals += at_once;
  }
}

}  // namespace nybble::library
