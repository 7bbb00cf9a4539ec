#include "library/matmul/integer_tiles/pass.h"

#include "library/matmul/dense/common.h"
#include "library/matmul/integer_tiles/row_streams.h"
#include "library/matmul/operands/weights.h"

namespace nybble::library {
namespace {

constexpr int64_t kMostBytesAhead = 256 << 10;    // They wait in the second-level cache.
constexpr int64_t kSpanColumns = 8 * kTileGrain;  // Between two epilogues.

}  // namespace

IntegerPass::IntegerPass(const IntegerPlan& plan, const Task& task)
    : plan_(plan),
      kernels_(plan.kernels),
      task_(task),
      format_(word_format(task.rhs).value_or(WordFormat())),
      zero_(task.rhs, format_),
      in_words_(lies_in_words(task.rhs)),
      is_one_row_(in_words_ && task.rhs.values.depth_run == 1 && task.rows.size() == 1),
      row_words_(plan.row_words(task.depth.size())),
      activations_((plan.is_exact ? 2 : 1) * task.rows.size() * row_words_) {}

void IntegerPass::run(Finished finished) {
  if (plan_.spans != nullptr && in_words_) {
    const SpanWeights weights(*plan_.spans, kernels_.lanes, task_, zero_);
    if (weights.is_readable()) return run_by_spans(weights, finished);
  }
  const RowStreams streams(task_, format_, zero_, is_one_row_ ? kernels_.lanes : 0);
  streams.fetch_starts();
  round_rows(kernels_.arrange);
  if (streams.columns().size() == 0 || !unusual_rows_.empty())
    return multiply_columns(task_.columns, finished);
  streams.multiply(kernels_, strip_at(task_.depth.begin));
  multiply_columns({streams.columns().end, task_.columns.end}, [](Range, Range) {});
  finished(task_.rows, task_.columns);
}

void IntegerPass::run_by_spans(const SpanWeights& weights, Finished finished) {
  weights.fetch_starts();
  round_rows(plan_.spans->arrange);
  const Scratch<float> totals(task_.rows.size() * kSpanColumns);
  for (int64_t j = task_.columns.begin; j < task_.columns.end; j += kSpanColumns) {
    const Range some = task_.columns.part(j, kSpanColumns);
    weights.multiply(some, {.activations = activations_.data(),
                            .row_stride = row_words_,
                            .remainders = task_.rows.size() * row_words_,
                            .format = &format_,
                            .totals = totals.data(),
                            .total_stride = kSpanColumns});
    store_totals(some, totals.data(), kSpanColumns);
    finished(task_.rows, some);
  }
}

void IntegerPass::round_rows(void (*arrange)(const FixedRow&)) {
  constexpr int64_t kAtOnce = 8;
  const int64_t depth = task_.depth.size();
  const Matrix& lhs = task_.lhs;
  const bool in_place =
      lhs.values.type == ElementType::F32 && lhs.values.depth_stride == 1 && count_terms(lhs) == 0;
  const Scratch<float> copies(in_place ? 0 : std::min(kAtOnce, task_.rows.size()) * depth);
  FixedRow row{.format = format_, .count = depth, .remainders = task_.rows.size() * row_words_};
  row.format.offset += static_cast<int>(zero_.taken / format_.step);
  for (int64_t r = 0; r < task_.rows.size(); ++r) {
    const int64_t i = task_.rows.begin + r;
    if (!in_place && r % kAtOnce == 0)
      read_block(lhs, task_.rows.part(i, kAtOnce), task_.depth, copies.data(), depth);
    row.activations =
        in_place ? element<float>(lhs.values, i, task_.depth.begin) : &copies[r % kAtOnce * depth];
    row.words = &activations_[r * row_words_];
    const RowSizes sizes = NYBBLE_FOR_THIS_CPU(measure_row)(row.activations, depth);
    row.tolerance = limb_tolerance(sizes);
    if (plan_.is_exact ? suits_limbs(sizes) : is_ordinary(sizes)) {
      arrange(row);
    } else {
      std::fill_n(row.words, row_words_, 0);
      unusual_rows_.push_back(i);
    }
  }
}

IntegerStrip IntegerPass::strip_at(int64_t k) const {
  return {
      .activations = &activations_[(k - task_.depth.begin) / kBlock * kernels_.activation_words],
      .row_stride = row_words_,
      .remainders = task_.rows.size() * row_words_,
      .rows = task_.rows.size()};
}

void IntegerPass::multiply_columns(Range columns, Finished finished) {
  const int64_t strip =
      round_up(std::min(plan_.strip_columns, columns.size()), kernels_.tile_columns);
  const int64_t width = round_up(kTileGrain, plan_.strip_columns);
  const int64_t blocks = ceil_div(plan_.block_depth, kBlock);
  const Scratch<uint32_t> unpacked(
      is_one_row_ ? 0 : strip / kernels_.lanes * kernels_.weight_words * blocks);
  const Scratch<float> totals(task_.rows.size() * width);
  WordWeights weights(task_.rhs, format_, task_.columns, strip, plan_.block_depth);
  for (int64_t j = columns.begin; j < columns.end; j += width) {
    const Range some = columns.part(j, width);
    std::fill_n(totals.data(), task_.rows.size() * width, 0.0F);
    for (int64_t first = j; first < some.end; first += strip) {
      for (int64_t k = task_.depth.begin; k < task_.depth.end; k += plan_.block_depth) {
        multiply_strip(weights, some.part(first, strip), task_.depth.part(k, plan_.block_depth),
                       unpacked.data(), &totals[first - j], width);
      }
    }
    store_totals(some, totals.data(), width);
    finished(task_.rows, some);
  }
}

void IntegerPass::multiply_strip(WordWeights& weights, Range columns, Range depth,
                                 uint32_t* unpacked, float* totals, int64_t total_stride) const {
  weights.read_numbers(columns, depth, zero_.remains);
  IntegerStrip job = strip_at(depth.begin);
  job.words = in_words_ ? weights.words(columns, depth) : pack(columns, depth, unpacked);
  job.unpacked = unpacked;
  job.scales = weights.scales();
  job.biases =
      zero_.fold(weights.zeros(), weights.scales(), weights.biases(), weights.number_count());
  job.number_places = weights.number_places();
  job.number_vector_stride = kernels_.lanes;
  job.totals = totals;
  job.total_stride = total_stride;
  if (is_one_row_) {
    job.words.values.ahead = job.words.values.vector_stride;
    return kernels_.multiply_row(job);
  }
  const int64_t tiles =
      ceil_div(columns.size(), kernels_.tile_columns) * ceil_div(job.rows, kernels_.tile_rows);
  job.ahead = look_ahead(columns, depth, tiles * job.words.blocks);
  if (in_words_) kernels_.unpack(job.words, unpacked);
  kernels_.multiply_tiles(job);
}

// Where the next strip of columns is one run of memory, which arrives fastest in order, each block
// of the depth fetches its share of that.
Lookahead IntegerPass::look_ahead(Range columns, Range depth, int64_t calls) const {
  const Array& values = task_.rhs.values;
  const int64_t bits = columns.size() * values.bits;  // For each k.
  if (values.depth_stride != 1 || values.stride != task_.depth.size() ||
      bits * values.stride / 8 > kMostBytesAhead) {
    return look_past(task_, columns, depth, INT64_MAX, calls);
  }
  const int64_t done = depth.begin - task_.depth.begin;
  return {values.address(columns.end, task_.depth.begin) + done * bits / 8, depth.size() * bits / 8,
          calls};
}

// What lies past the edges is multiplied by zero, or never stored.
WordBlock IntegerPass::pack(Range columns, Range depth, uint32_t* unpacked) const {
  const WordBlock words{
      .format = &format_, .columns = columns.size(), .blocks = ceil_div(depth.size(), kBlock)};
  Matrix lines(task_.rhs.values.transposed());
  lines.high_bits = task_.rhs.high_bits.transposed();
  const int64_t stride = round_up(columns.size(), kernels_.lanes);
  const Scratch<float> values(kBlock * stride);
  for (int64_t block = 0; block < words.blocks; ++block) {
    read_block(lines, depth.part(depth.begin + block * kBlock, kBlock), columns, values.data(),
               stride);
    kernels_.pack(words, block, values.data(), stride, unpacked);
  }
  return words;
}

void IntegerPass::store_totals(Range columns, const float* totals, int64_t stride) const {
  auto unusual = unusual_rows_.begin();
  const auto is_unusual = [&](int64_t i) {
    return unusual != unusual_rows_.end() && *unusual == i;
  };
  for (int64_t i = task_.rows.begin; i < task_.rows.end;) {
    if (!is_unusual(i)) {
      task_.update_row(i, columns, totals + (i - task_.rows.begin) * stride);
      ++i;
      continue;
    }
    Task again = task_;
    again.columns = columns;
    again.rows.begin = i;
    for (; is_unusual(i); ++unusual) again.rows.end = ++i;
    plan_.plain->run(again);
  }
}

}  // namespace nybble::library
