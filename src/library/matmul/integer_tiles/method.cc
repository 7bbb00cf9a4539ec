#include "library/matmul/integer_tiles/method.h"

#include <bit>
#include <vector>

#include "base/arithmetic.h"
#include "library/matmul/dense/common.h"
#include "library/matmul/dense/dots.h"
#include "library/matmul/integer_tiles/kernels.h"
#include "library/matmul/operands/decode.h"
#include "library/matmul/operands/weights.h"
#include "library/matmul/words/word_weights.h"
#include "library/scratch.h"

namespace nybble::library {
namespace {

// Of activations, which stay in the second-level cache while the weights pass.
constexpr int64_t kActivationBytes = 384 << 10;
constexpr int64_t kLeastRows = 64;
// Of the weights that are unpacked at a time, which stay in the first.
constexpr int64_t kUnpackedBytes = 16 << 10;
// One row unpacks nothing, so only the numbers of so many weights must fit.
constexpr int64_t kRowWeights = 32 << 10;
// A block of the depth starts with a vector of blocks of activations.
constexpr int64_t kDepthGrain = 512;
// Weights that are contiguous along the columns are read in whole cache lines.
constexpr int64_t kLineColumns = 128;
constexpr double kArrangeCycles = 0.7;

bool is_along_depth(const MatmulSpec& spec) { return spec.rhs.depth_stride == 1; }

// What sums of integers take off each weight: its zero point if they can, and otherwise what they
// must to stay within 16 bits.
int taken_zero(const Matrix& weights, const WordFormat& format) {
  const WordLayout& layout = format.layout();
  if (layout.high_bits > 0) return 1 << (layout.bits + layout.high_bits - 1);
  const int zero = layout.has_lookup ? 0 : uniform_zero(weights).value_or(0);
  return format.offset + zero >= 0 && format.offset + zero < 1 << layout.bits ? zero : 0;
}

class IntegerTileMethod final : public Method {
 public:
  IntegerTileMethod(const MatmulSpec& spec, const WordLayout& layout)
      : is_exact_(spec.arithmetic != Arithmetic::EightBit),
        centred_columns_(is_exact_ && common_depth_group(spec) == spec.depth ? spec.columns : 0),
        kernels_(NYBBLE_BYTES_FOR_THIS_CPU(integer_kernels)(
            {static_cast<size_t>(&layout - kWordLayouts.data()), is_exact_,
             common_depth_group(spec) % kBlock != 0 && common_depth_group(spec) < spec.depth})),
        plain_(cheaper_dense_method(spec)) {
    const bool has_few_rows = spec.rows <= kMostStreamRows;
    name = has_few_rows ? (is_exact_ ? "limbs" : "8-bit limbs")
                        : (is_exact_ ? "limb tiles" : "8-bit tiles");
    column_grain = kTileGrain;
    depth_grain = 2 * kDepthGrain;
    if (spec.rows >= 2 * kLeastRows) {
      row_grain = kernels_.tile_rows;
      good_rows = 2 * kLeastRows;
      good_columns = 512;
    }
    least_part_rows = 2 * kLeastRows;
    least_part_columns = 512;
    const double unpacking = kernels_.unpack_cycles + (has_words(spec) ? 0 : kWordCycles);
    const int64_t columns = round_up(spec.columns, kernels_.tile_columns);
    cycles =
        round_up(spec.depth, kBlock) * columns * (unpacking + spec.rows * kernels_.row_cycles) +
        kArrangeCycles * (is_exact_ ? 2 : 1) * spec.rows *
            round_up(spec.depth, kBlock * kernels_.lanes) +
        kLineCycles * (10 + spec.rows);

    const int64_t weights =
        spec.rows == 1 && has_words(spec)
            ? kRowWeights
            : kUnpackedBytes * kBlock * kernels_.lanes / (4 * kernels_.weight_words);
    const int64_t least_columns = spec.rows == 1 ? kernels_.lanes : kernels_.tile_columns;
    block_depth_ = even_block(
        spec.depth,
        is_along_depth(spec) ? std::max(weights / least_columns, kDepthGrain) : kDepthGrain,
        kDepthGrain);
    strip_columns_ = is_along_depth(spec)
                         ? std::clamp<int64_t>(std::bit_floor<uint64_t>(weights / block_depth_),
                                               least_columns, kTileGrain)
                         : kLineColumns;
  }

  const Method& for_weights(const Matrix& rhs) const override {
    if (is_centred(rhs.zero, centred_columns_)) return *plain_;
    return *this;
  }

  void run(const Task& task) const override {
    run_by_tiles(task, [](Range /*rows*/, Range /*columns*/) {});
  }

  void run_by_tiles(const Task& task, Finished finished) const override {
    const int64_t row_words = activation_words(task.depth.size());
    const int64_t most = std::max(kActivationBytes / (4 * row_words), kLeastRows);
    const int64_t rows = even_block(task.rows.size(), most, kTileGrain);
    for (int64_t i = task.rows.begin; i < task.rows.end; i += rows) {
      Task part = task;
      part.rows = task.rows.part(i, rows);
      Pass(*this, part).run(finished);
    }
  }

 private:
  // Some rows, against all the weights of their task.
  class Pass {
   public:
    Pass(const IntegerTileMethod& method, const Task& task)
        : method_(method),
          kernels_(method.kernels_),
          task_(task),
          format_(*word_format(task.rhs)),
          taken_zero_(taken_zero(task.rhs, format_)),
          has_zeros_((task.rhs.zero ? uniform_zero(task.rhs) : 0) != taken_zero_),
          in_words_(lies_in_words(task.rhs)),
          is_one_row_(in_words_ && task.rows.size() == 1),
          // The extra line keeps the rows apart in the cache.
          row_words_(method.activation_words(task.depth.size()) | 16),
          width_(std::max<int64_t>(method.strip_columns_, kTileGrain)),
          strip_(is_one_row_ ? method.strip_columns_
                             : round_up(method.strip_columns_, kernels_.tile_columns)),
          activations_((method.is_exact_ ? 2 : 1) * task.rows.size() * row_words_),
          unpacked_(is_one_row_ ? 0
                                : strip_ / kernels_.lanes * kernels_.weight_words *
                                      ceil_div(method.block_depth_, kBlock)),
          totals_(task.rows.size() * width_),
          weights_(task.rhs, format_, task.columns, strip_, method.block_depth_) {}

    void run(Finished finished) {
      round_rows();
      const Range columns = task_.columns;
      for (int64_t j = columns.begin; j < columns.end; j += width_) {
        const Range some = columns.part(j, width_);
        std::fill_n(totals_.data(), task_.rows.size() * width_, 0.0F);
        for (int64_t first = j; first < some.end; first += strip_) {
          for (int64_t k = task_.depth.begin; k < task_.depth.end; k += method_.block_depth_) {
            multiply(some.part(first, strip_), task_.depth.part(k, method_.block_depth_),
                     &totals_[first - j]);
          }
        }
        store_totals(some);
        finished(task_.rows, some);
      }
    }

   private:
    void round_rows() {
      const int64_t depth = task_.depth.size();
      const Matrix& lhs = task_.lhs;
      const bool in_place = lhs.values.type == ElementType::F32 && lhs.values.depth_stride == 1 &&
                            count_terms(lhs) == 0;
      WordFormat format = format_;
      format.offset += static_cast<int>(taken_zero_ / format.step);
      constexpr int64_t kAtOnce = 8;
      const Scratch<float> copies(in_place ? 0 : kAtOnce * depth);
      for (int64_t r = 0; r < task_.rows.size(); ++r) {
        const int64_t i = task_.rows.begin + r;
        if (!in_place && r % kAtOnce == 0)
          read_block(lhs, task_.rows.part(i, kAtOnce), task_.depth, copies.data(), depth);
        const float* row = in_place ? element<float>(lhs.values, i, task_.depth.begin)
                                    : &copies[r % kAtOnce * depth];
        const RowSizes sizes = NYBBLE_FOR_THIS_CPU(measure_row)(row, depth);
        const bool is_usual = method_.is_exact_ ? suits_limbs(sizes) : is_ordinary(sizes);
        if (!is_usual) unusual_rows_.push_back(i);
        kernels_.arrange({format, row, is_usual ? depth : 0, limb_tolerance(sizes),
                          &activations_[r * row_words_], task_.rows.size() * row_words_});
        if (!is_usual) std::fill_n(&activations_[r * row_words_], row_words_, 0);
      }
    }

    void multiply(Range columns, Range depth, float* totals) {
      weights_.read_numbers(columns, depth, has_zeros_);
      if (has_zeros_) {
        NYBBLE_FOR_THIS_CPU(fold_zeros)(weights_.zeros(), taken_zero_, weights_.scales(),
                                        weights_.group_count() * weights_.stride(),
                                        static_cast<bool>(task_.rhs.bias), weights_.biases());
      }
      IntegerStrip job{
          .activations = &activations_[method_.activation_words(depth.begin - task_.depth.begin)],
          .row_stride = row_words_,
          .remainders = task_.rows.size() * row_words_,
          .rows = task_.rows.size(),
          .words = in_words_ ? weights_.words(columns, depth) : pack(columns, depth),
          .unpacked = unpacked_.data(),
          .scales = weights_.scales(),
          .biases = has_zeros_ || task_.rhs.bias ? weights_.biases() : nullptr,
          .number_stride = weights_.stride(),
          .groups = weights_.groups(),
          .totals = totals,
          .total_stride = width_};
      job.ahead = look_ahead(columns, depth, job.words.blocks);
      if (is_one_row_) return kernels_.multiply_row(job);
      if (in_words_) kernels_.unpack(job.words, unpacked_.data());
      kernels_.multiply_tiles(job);
    }

    // What lies past the edges is multiplied by zero, or never stored.
    WordBlock pack(Range columns, Range depth) const {
      const WordBlock words{
          .format = &format_, .columns = columns.size(), .blocks = ceil_div(depth.size(), kBlock)};
      Matrix values(task_.rhs.values);
      values.high_bits = task_.rhs.high_bits;
      const Scratch<float> lines(kBlock * strip_);
      for (int64_t block = 0; block < words.blocks; ++block) {
        read_block(values.transposed(), depth.part(depth.begin + block * kBlock, kBlock), columns,
                   lines.data(), strip_);
        kernels_.pack(words, lines.data(), strip_, &unpacked_[block * kernels_.weight_words]);
      }
      return words;
    }

    Lookahead look_ahead(Range columns, Range depth, int64_t blocks) const {
      const int64_t calls =
          blocks * (is_one_row_ ? ceil_div(columns.size(), kernels_.lanes)
                                : ceil_div(columns.size(), kernels_.tile_columns) *
                                      ceil_div(task_.rows.size(), kernels_.tile_rows));
      return look_past(task_, columns, depth, INT64_MAX, calls);
    }

    void store_totals(Range columns) const {
      auto unusual = unusual_rows_.begin();
      for (int64_t i = task_.rows.begin; i < task_.rows.end; ++i) {
        if (unusual == unusual_rows_.end() || *unusual != i) {
          task_.update_row(i, columns, &totals_[(i - task_.rows.begin) * width_]);
          continue;
        }
        Task again = task_;
        again.columns = columns;
        again.rows = {i, i + 1};
        for (++unusual; unusual != unusual_rows_.end() && *unusual == i + 1; ++unusual)
          again.rows.end = ++i + 1;
        method_.plain_->run(again);
      }
    }

    const IntegerTileMethod& method_;
    const IntegerKernels& kernels_;
    const Task& task_;
    WordFormat format_;
    int taken_zero_;
    bool has_zeros_;  // Whether any of them remains.
    bool in_words_;
    bool is_one_row_;
    int64_t row_words_;
    int64_t width_;  // Of the totals.
    int64_t strip_;
    Scratch<uint32_t> activations_;
    Scratch<uint32_t> unpacked_;
    Scratch<float> totals_;
    WordWeights weights_;
    std::vector<int64_t> unusual_rows_;  // Those that need plain arithmetic after all.
  };

  int64_t activation_words(int64_t depth) const {
    return ceil_div(depth, kBlock * kernels_.lanes) * kernels_.activation_words;
  }

  bool is_exact_;
  int64_t centred_columns_;
  const IntegerKernels& kernels_;
  std::unique_ptr<Method> plain_;
  int64_t block_depth_;
  int64_t strip_columns_;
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
