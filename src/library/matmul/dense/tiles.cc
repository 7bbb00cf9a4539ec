#include "library/matmul/dense/tiles.h"

#include <cstdlib>

#include "library/matmul/dense/common.h"
#include "library/matmul/dense/panels.h"
#include "library/matmul/words/word_format.h"

namespace nybble::library {
namespace {

// The share of a part's time that may go to the operand that every part reads, besides what it
// saves by finding its own rows in cache.
constexpr double kRepeatedShare = 0.04;
// To fetch a byte from beyond a core's own caches.
constexpr double kFetchCycles = 0.1;

// A block of the right operand stays in the second-level cache, while a few rows of the left one
// stay in the first and pass along it. No thread waits for another.
template <class T>
class TileMethod final : public Method {
 public:
  TileMethod(const MatmulSpec& spec, const Machine& machine)
      : rhs_is_plain_(is_plain(spec, spec.rhs, spec.rhs_quantization)),
        is_source_transposed_(spec.lhs_source_is_transposed),
        all_columns_(spec.columns) {
    choose_blocks(spec);
    // The rows of a transposed operand would each take a cache line for every step in depth.
    const bool lhs_is_compact =
        std::abs(spec.lhs.depth_stride) * sizeof(T) <= 512 || block_depth_ <= kStreamDepth;
    lhs_in_place_ =
        !spec.lhs_on_demand && is_plain(spec, spec.lhs, spec.lhs_quantization) && lhs_is_compact;
    name = "tiles";
    row_grain = kTileRows;
    column_grain = kernels_.tile_width;
    depth_grain = 256;
    good_rows = kGoodRows;
    good_columns = by_panels_ ? block_columns_ : kGoodColumns;
    cycles = estimate(spec);
    fit_to(machine, spec);
  }

  void run(const Task& task) const override {
    run_by_tiles(task, [](Range /*rows*/, Range /*columns*/) {});
  }

  void run_by_tiles(const Task& task, Finished finished) const override {
    if (task.column_stride == 1 && task.row_stride != 1) return multiply(task, finished);
    const auto wait = [](Range /*rows*/, Range /*columns*/) {};
    if (task.column_stride == 1) {
      multiply(task, wait);
      return finished(task.rows, task.columns);
    }
    for_each_scratch_block<T>(task, 32 * kTileRows, block_columns_, [&](const Task& part) {
      multiply(part, wait);
      for (int64_t c = part.columns.begin; c < part.columns.end; ++c) {
        for (int64_t r = part.rows.begin; r < part.rows.end; ++r) {
          update(*task.result<T>(r, c), *part.result<T>(r, c), task.mode);
        }
      }
      finished(part.rows, part.columns);
    });
  }

 private:
  enum class Rhs { InPlace, DecodedLines, Panels };

  // So many lines are read side by side when each element is used only once or twice. More would
  // overflow a set of the first-level cache if their stride is a power of two.
  static constexpr int64_t kStreamDepth = 8;
  static constexpr int64_t kLhsRows = 8 * kTileRows;
  // A last few rows go with those before them.
  static constexpr int64_t kMostLhsRows = kLhsRows + kTileRows - 1;
  static constexpr int64_t kGoodRows = 4 * kLhsRows;
  static constexpr int64_t kGoodColumns = 128;

  void choose_blocks(const MatmulSpec& spec) {
    const bool contiguous = spec.rhs.stride == 1;
    const bool few_rows = spec.rows <= kTileRows;
    const int64_t line_bytes = std::abs(spec.rhs.depth_stride) * sizeof(T);
    int64_t most_depth = 256;
    int64_t most_columns = 1024 / sizeof(T);
    const bool is_compact = line_bytes <= 256 || line_bytes * spec.depth <= 16384;
    if (contiguous && rhs_is_plain_ &&
        ((is_compact && (spec.rows <= 2 * kTileRows || spec.columns * sizeof(T) < 64)) ||
         (few_rows && spec.columns * sizeof(T) <= 512))) {
      rhs_ = Rhs::InPlace;
    } else if (contiguous && few_rows) {
      rhs_ = rhs_is_plain_ ? Rhs::InPlace : Rhs::DecodedLines;
      // More rows have more sums to store between the steps.
      most_depth = kStreamDepth * (spec.columns <= 128              ? 4
                                   : rhs_is_plain_ && spec.rows > 3 ? 2
                                                                    : 1);
      most_columns = (rhs_is_plain_ ? 16384 : 2048) / sizeof(T);
      least_columns = most_columns;
      longest_run = 256 * most_depth;
    } else if (contiguous && spec.rows <= kMostLhsRows) {
      // With the fewest rows memory sets the pace, and it delivers long lines faster.
      most_depth = spec.rows <= 32 ? 96 : 192;
      most_columns = (spec.rows <= 32 ? 1536 : 1024) / sizeof(T);
      by_panels_ = true;
    } else if (spec.depth < 128) {
      most_columns *= 256 / spec.depth;
    } else if (contiguous && spec.rows <= kLookaheadRows) {
      most_depth = 192;
    }
    block_depth_ = even_block(spec.depth, most_depth, most_depth >= 32 ? 32 : most_depth);
    block_columns_ = std::min(most_columns, round_up(spec.columns, kernels_.tile_width));
  }

  double rhs_cycles(const MatmulSpec& spec) const {
    const double count = static_cast<double>(spec.columns) * spec.depth;
    if (spec.type == ElementType::F32 && has_words(spec) &&
        (word_layout(spec) != nullptr || spec.rhs_quantization.group_indices)) {
      const double each = kWordCycles + further_term_cycles(spec.rhs_quantization) / 3 +
                          (bit_width(spec.rhs.type) == 8 ? kCopyCycles : 0);
      return each * count + kLineCycles * spec.columns * ceil_div(spec.depth, block_depth_);
    }
    if (rhs_ == Rhs::InPlace) return 0;
    return read_cycles(spec.depth, spec.rhs.depth_stride, spec.columns, spec.rhs.stride) +
           (rhs_is_plain_ ? 0
                          : (kDecodeCycles + further_term_cycles(spec.rhs_quantization)) * count);
  }

  // For each block of columns.
  double lhs_cycles(const MatmulSpec& spec) const {
    if (lhs_in_place_) return 0;
    return read_cycles(spec.rows, spec.lhs.stride, spec.depth, spec.lhs.depth_stride) +
           (spec.lhs_quantization.any()
                ? (kDecodeCycles + further_term_cycles(spec.lhs_quantization)) * spec.rows *
                      spec.depth
                : 0);
  }

  // Nothing here changes a sum, or the choice of a method.
  void fit_to(const Machine& machine, const MatmulSpec& spec) {
    const double rhs_bytes =
        static_cast<double>(spec.columns) * spec.depth * bit_width(spec.rhs.type) / 8;
    const bool stays_in_cache = 2 * rhs_bytes <= machine.core_cache_bytes;
    const double repeated = rhs_cycles(spec) + (stays_in_cache ? 0 : kFetchCycles * rhs_bytes);
    const double own_bytes = static_cast<double>(spec.columns + spec.depth) * sizeof(T);
    const double allowed = kRepeatedShare * cycles / spec.rows + kFetchCycles * own_bytes;
    least_part_rows = kLhsRows + static_cast<int64_t>(repeated / allowed);
    least_part_columns = block_columns_;
  }

  double estimate(const MatmulSpec& spec) const {
    const double vectors = ceil_div(spec.columns, kernels_.lanes);
    // Two multiply-adds a cycle, each with a latency of four.
    const double sums = std::min<double>(spec.rows, kTileRows) * std::min(vectors, 8.0);
    const double steps = spec.rows * vectors * std::max(0.5, 4 / sums);
    double total = steps * (spec.depth + 4.0 * ceil_div(spec.depth, block_depth_));
    total += rhs_cycles(spec) + lhs_cycles(spec) * ceil_div(spec.columns, block_columns_);
    if (spec.out.column_stride != 1) total += kScalarCycles * spec.rows * spec.columns;
    return total + kLineCycles * ceil_div(spec.rows, kTileRows);
  }

  int64_t rhs_buffer_size(int64_t columns) const {
    if (rhs_ == Rhs::InPlace) return 0;
    if (rhs_ == Rhs::DecodedLines) return block_depth_ * padded_stride<T>(columns);
    return panel_stride(block_depth_) * ceil_div(columns, kernels_.tile_width);
  }

  // The extra line keeps the panels from sharing cache sets.
  int64_t panel_stride(int64_t depth) const { return (depth + 1) * kernels_.tile_width; }

  void multiply(const Task& task, Finished finished) const {
    const int64_t columns = even_block(task.columns.size(), block_columns_, kTileGrain);
    const Scratch<T> rhs_buffer(rhs_buffer_size(columns));
    const int64_t lhs_size = padded_stride<T>(kMostLhsRows) * padded_stride<T>(block_depth_);
    const Scratch<T> lhs_buffer(lhs_in_place_ ? 0 : lhs_size);
    for (int64_t j = task.columns.begin; j < task.columns.end; j += columns) {
      for (int64_t k = task.depth.begin; k < task.depth.end; k += block_depth_) {
        multiply_block(task, task.columns.part(j, columns), task.depth.part(k, block_depth_),
                       lhs_buffer.data(), rhs_buffer.data(), finished);
      }
    }
  }

  void multiply_block(const Task& task, Range columns, Range depth, T* lhs_buffer, T* rhs_buffer,
                      Finished finished) const {
    PanelBlock<T> job{{.out_stride = task.row_stride,
                       .rows = task.rows.size(),
                       .columns = columns.size(),
                       .depth = depth.size(),
                       .mode = task.mode_at(depth.begin)}};
    place_rhs(task.rhs, columns, depth, rhs_buffer, job);
    const auto fetches = [&](int64_t rows) {
      return ceil_div(rows, kTileRows) * (job.columns / kernels_.tile_width) *
             (job.depth / kStepsPerFetch);
    };
    bool looks_past = false;
    for (int64_t i = task.rows.begin; i < task.rows.end; i += job.rows) {
      const int64_t left = task.rows.end - i;
      job.rows = left <= kMostLhsRows ? left : kLhsRows;
      const Range rows{i, i + job.rows};
      if (!lhs_in_place_ && task.lhs.source == nullptr && job.rows < left) {
        job.ahead = {task.lhs.values, task.rows.part(rows.end, kLhsRows), depth, fetches(job.rows)};
      } else if (rhs_ == Rhs::Panels && left <= kLookaheadRows &&
                 !std::exchange(looks_past, true)) {
        job.ahead = look_past(task, columns, depth, all_columns_, fetches(left));
      }
      place_lhs(task.lhs, rows, depth, lhs_buffer, job);
      job.out = task.result<T>(i, columns.begin);
      panels_.multiply(job);
      if (depth.end == task.depth.end) finished(rows, columns);
    }
  }

  void place_lhs(const Matrix& lhs, Range rows, Range depth, T* buffer, PanelBlock<T>& job) const {
    if (lhs_in_place_) {
      job.lhs = element<T>(lhs.values, rows.begin, depth.begin);
      job.lhs_stride = lhs.values.stride;
      job.lhs_depth_stride = lhs.values.depth_stride;
      job.fetches_lhs = job.lhs_depth_stride == 1 && rhs_ == Rhs::Panels;
      return;
    }
    job.lhs = buffer;
    if (is_source_transposed_) {
      job.lhs_stride = 1;
      job.lhs_depth_stride = padded_stride<T>(rows.size());
      return read_block(lhs, depth, rows, buffer, job.lhs_depth_stride);
    }
    job.lhs_stride = padded_stride<T>(block_depth_);
    job.lhs_depth_stride = 1;
    read_block(lhs, rows, depth, buffer, job.lhs_stride);
  }

  void place_rhs(const Matrix& rhs, Range columns, Range depth, T* buffer,
                 PanelBlock<T>& job) const {
    const int64_t width = kernels_.tile_width;
    job.rhs = buffer;
    job.panel_stride = width;
    job.prefetch = 0;
    if (rhs_ == Rhs::InPlace) {
      job.rhs = element<T>(rhs.values, columns.begin, depth.begin);
      job.rhs_depth_stride = rhs.values.depth_stride;
      // Long lines are followed. Fetching the next ones as well made memory a quarter slower.
      job.prefetch =
          columns.size() * sizeof(T) > 2048 ? 512 / sizeof(T) : kStreamDepth * job.rhs_depth_stride;
    } else if (rhs_ == Rhs::DecodedLines) {
      job.rhs_depth_stride = padded_stride<T>(columns.size());
      read_block(rhs.transposed(), depth, columns, buffer, job.rhs_depth_stride);
    } else {
      job.panel_stride = panel_stride(depth.size());
      job.rhs_depth_stride = width;
      job.prefetch = 8 * width;
      const int64_t later =
          rhs_is_plain_ && rhs.values.stride == 1 ? panels_.whole_columns(job) : 0;
      if (later > 0) {
        job.source = element<T>(rhs.values, columns.begin, depth.begin);
        job.source_stride = rhs.values.depth_stride;
      }
      job.by_panels = by_panels_ && later > 0;
      if (job.by_panels && later == columns.size()) job.panel_stride = 0;
      if (later < columns.size()) {
        pack_panels(rhs.transposed(), depth, {columns.begin + later, columns.end},
                    buffer + later / width * job.panel_stride, job.panel_stride);
      }
    }
  }

  void pack_panels(const Matrix& lines, Range depth, Range columns, T* panels,
                   int64_t panel_step) const {
    const int64_t width = kernels_.tile_width;
    if (lines.values.depth_stride != 1) {
      for (int64_t j = columns.begin; j < columns.end; j += width, panels += panel_step) {
        read_block(lines, depth, columns.part(j, width), panels, width);
      }
      return;
    }
    constexpr int64_t kLines = 16;
    const Scratch<T> decoded(rhs_is_plain_ ? 0 : kLines * columns.size());
    for (int64_t k = depth.begin; k < depth.end; k += kLines) {
      const Range part = depth.part(k, kLines);
      const T* line = rhs_is_plain_ ? element<T>(lines.values, k, columns.begin) : decoded.data();
      const int64_t stride = rhs_is_plain_ ? lines.values.stride : columns.size();
      if (!rhs_is_plain_) read_block(lines, part, columns, decoded.data(), stride);
      for (int64_t i = 0; i < part.size(); ++i, line += stride, panels += width) {
        kernels_.spread_over_panels(line, columns.size(), panels, panel_step,
                                    rhs_is_plain_ ? 4 * stride : 0);
      }
    }
  }

  const DenseKernels<T>& kernels_ = NYBBLE_FOR_THIS_CPU(dense_kernels<T>());
  Panels<T> panels_;
  bool rhs_is_plain_;
  bool is_source_transposed_;
  int64_t all_columns_;
  bool by_panels_ = false;
  bool lhs_in_place_;
  Rhs rhs_ = Rhs::Panels;
  int64_t block_depth_ = 0;
  int64_t block_columns_ = 0;
};

}  // namespace

std::unique_ptr<Method> tile_method(const MatmulSpec& spec, const Machine& machine) {
  return make_typed<TileMethod>(spec, machine);
}

}  // namespace nybble::library
