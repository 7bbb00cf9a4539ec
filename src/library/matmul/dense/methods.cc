#include "library/matmul/dense/methods.h"

#include <array>
#include <cstdlib>

#include "base/arithmetic.h"
#include "library/matmul/dense/kernels.h"
#include "library/matmul/operands/weights.h"
#include "library/scratch.h"

namespace nybble::library {
namespace {

// Cycles for each element. They need only rank the methods.
constexpr double kCopyCycles = 0.15;
constexpr double kTransposeCycles = 0.45;
constexpr double kDecodeCycles = 0.25;
constexpr double kWordCycles = 0.35;  // To transpose and decode weights of up to 4 bits.
constexpr double kScalarCycles = 2;
constexpr double kLineCycles = 30;

// Whether the kernels can read an operand where it is.
bool is_plain(const MatmulSpec& spec, const MatrixLayout& layout,
              const Quantization& quantization) {
  return bit_width(layout.type) == bit_width(spec.type) &&
         is_float(layout.type) == is_float(spec.type) && !quantization.any();
}

// To read lines of `length` elements that are `step` apart, from lines that are `stride` apart.
double read_cycles(int64_t lines, int64_t stride, int64_t length, int64_t step) {
  const double each = step == 1 ? kCopyCycles : stride == 1 ? kTransposeCycles : kScalarCycles;
  return static_cast<double>(lines) * length * each + kLineCycles * (step == 1 ? lines : 1);
}

// A stride for rows in a buffer that keeps them apart in the cache.
template <class T>
int64_t padded_stride(int64_t length) {
  constexpr int64_t kLine = 64 / sizeof(T);
  return (ceil_div(length, kLine) | 1) * kLine;
}

template <class T>
const T* element(const Array& array, int64_t i, int64_t k) {
  return reinterpret_cast<const T*>(array.address(i, k));
}

// A block of the right operand stays in the second-level cache, while a few rows of the left one
// stay in the first and pass along it. No thread waits for another.
template <class T>
class TileMethod final : public Method {
 public:
  TileMethod(const MatmulSpec& spec, bool lhs_on_demand)
      : rhs_is_plain_(is_plain(spec, spec.rhs, spec.rhs_quantization)) {
    choose_blocks(spec);
    // The rows of a transposed operand would each take a cache line for every step in depth.
    const bool lhs_is_compact =
        std::abs(spec.lhs.depth_stride) * sizeof(T) <= 512 || block_depth_ <= kStreamDepth;
    lhs_in_place_ =
        !lhs_on_demand && is_plain(spec, spec.lhs, spec.lhs_quantization) && lhs_is_compact;
    name = "tiles";
    row_grain = kTileRows;
    column_grain = kernels_.tile_width;
    depth_grain = 256;
    cycles = estimate(spec);
  }

  void run(const Task& task) const override {
    if (task.column_stride == 1) return multiply(task);
    for_each_scratch_block<T>(task, 32 * kTileRows, block_columns_, [&](const Task& part) {
      multiply(part);
      for (int64_t c = part.columns.begin; c < part.columns.end; ++c) {
        for (int64_t r = part.rows.begin; r < part.rows.end; ++r) {
          update(*task.result<T>(r, c), *part.result<T>(r, c), task.mode);
        }
      }
    });
  }

 private:
  enum class Rhs { InPlace, DecodedLines, Panels };

  // So many lines are read side by side when each element is used only once or twice. More would
  // overflow a set of the first-level cache if their stride is a power of two.
  static constexpr int64_t kStreamDepth = 8;
  static constexpr int64_t kLhsRows = 8 * kTileRows;

  void choose_blocks(const MatmulSpec& spec) {
    const bool contiguous = spec.rhs.stride == 1;
    const bool few_rows = spec.rows <= 2 * kTileRows;
    const int64_t line_bytes = std::abs(spec.rhs.depth_stride) * sizeof(T);
    int64_t most_depth = 256;
    int64_t most_columns = 1024 / sizeof(T);
    if (contiguous && rhs_is_plain_ &&
        (line_bytes <= 256 || line_bytes * spec.depth <= 16384 ||
         (few_rows && spec.columns * sizeof(T) <= 512))) {
      rhs_ = Rhs::InPlace;
    } else if (contiguous && few_rows && (rhs_is_plain_ || spec.rows <= kTileRows)) {
      rhs_ = rhs_is_plain_ ? Rhs::InPlace : Rhs::DecodedLines;
      most_depth = spec.columns <= 128 ? 4 * kStreamDepth : kStreamDepth;
      most_columns = (rhs_is_plain_ ? 16384 : 2048) / sizeof(T);
      least_columns = most_columns;
      longest_run = 256 * most_depth;
    } else if (contiguous && spec.rows <= 64 && spec.columns > most_columns) {
      // Packing is a large part of the time, and memory delivers long lines faster.
      most_depth = 64;
      most_columns *= 2;
    } else if (spec.depth < 128) {
      most_columns *= 256 / spec.depth;
    }
    block_depth_ = even_block(spec.depth, most_depth, most_depth >= 32 ? 32 : most_depth);
    block_columns_ = std::min(most_columns, round_up(spec.columns, kernels_.tile_width));
  }

  double estimate(const MatmulSpec& spec) const {
    const double vectors = ceil_div(spec.columns, kernels_.lanes);
    // Two multiply-adds a cycle, each with a latency of four.
    const double sums = std::min<double>(spec.rows, kTileRows) * std::min(vectors, 8.0);
    const double steps = spec.rows * vectors * std::max(0.5, 4 / sums);
    double total = steps * (spec.depth + 4.0 * ceil_div(spec.depth, block_depth_));
    if (bit_width(spec.rhs.type) <= 4 && spec.rhs.depth_stride == 1 &&
        common_depth_group(spec) % 8 == 0 && !spec.rhs_quantization.bias &&
        !spec.rhs_quantization.has_table) {
      total += kWordCycles * spec.columns * spec.depth;
    } else if (rhs_ != Rhs::InPlace) {
      total += read_cycles(spec.depth, spec.rhs.depth_stride, spec.columns, spec.rhs.stride);
      if (!rhs_is_plain_) total += kDecodeCycles * spec.columns * spec.depth;
    }
    if (!lhs_in_place_) {
      double each_time = read_cycles(spec.rows, spec.lhs.stride, spec.depth, spec.lhs.depth_stride);
      if (spec.lhs_quantization.any()) each_time += kDecodeCycles * spec.rows * spec.depth;
      total += each_time * ceil_div(spec.columns, block_columns_);
    }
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

  void multiply(const Task& task) const {
    const int64_t width = kernels_.tile_width;
    const int64_t columns = even_block(task.columns.size(), block_columns_, width);
    const Scratch<T> rhs_buffer(rhs_buffer_size(columns));
    const Scratch<T> lhs_buffer(lhs_in_place_ ? 0 : kLhsRows * padded_stride<T>(block_depth_));
    TileRow<T> job;
    job.out_stride = task.row_stride;
    for (int64_t j = task.columns.begin; j < task.columns.end; j += columns) {
      const Range block_columns = task.columns.part(j, columns);
      job.columns = block_columns.size();
      for (int64_t k = task.depth.begin; k < task.depth.end; k += block_depth_) {
        const Range depth = task.depth.part(k, block_depth_);
        job.depth = depth.size();
        job.mode = task.mode_at(k);
        place_rhs(task.rhs, block_columns, depth, rhs_buffer.data(), job);
        for (int64_t i = task.rows.begin; i < task.rows.end; i += kLhsRows) {
          const Range rows = task.rows.part(i, kLhsRows);
          place_lhs(task.lhs, rows, depth, lhs_buffer.data(), job);
          job.out = task.result<T>(i, j);
          multiply_rows(job, rows.size());
        }
      }
    }
  }

  void multiply_rows(TileRow<T>& job, int64_t rows) const {
    while (rows > 0) {
      // Two tiles of four rows are faster than one of six and one of two.
      job.rows = rows <= kTileRows ? rows : rows < kTileRows + 4 ? (rows + 1) / 2 : kTileRows;
      kernels_.multiply_tiles(job);
      job.lhs += job.rows * job.lhs_stride;
      job.out += job.rows * job.out_stride;
      rows -= job.rows;
    }
  }

  void place_lhs(const Matrix& lhs, Range rows, Range depth, T* buffer, TileRow<T>& job) const {
    if (lhs_in_place_) {
      job.lhs = element<T>(lhs.values, rows.begin, depth.begin);
      job.lhs_stride = lhs.values.stride;
      job.lhs_depth_stride = lhs.values.depth_stride;
      job.lhs_prefetch =
          job.lhs_depth_stride == 1 && rhs_ == Rhs::Panels ? kTileRows * job.lhs_stride : 0;
      return;
    }
    job.lhs = buffer;
    job.lhs_prefetch = 0;
    job.lhs_stride = padded_stride<T>(block_depth_);
    job.lhs_depth_stride = 1;
    read_block(lhs, rows, depth, buffer, job.lhs_stride);
  }

  void place_rhs(const Matrix& rhs, Range columns, Range depth, T* buffer, TileRow<T>& job) const {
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
      pack_panels(rhs.transposed(), depth, columns, buffer, job.panel_stride);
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
  bool rhs_is_plain_;
  bool lhs_in_place_;
  Rhs rhs_ = Rhs::Panels;
  int64_t block_depth_ = 0;
  int64_t block_columns_ = 0;
};

template <class T>
class DotMethod final : public Method {
 public:
  explicit DotMethod(const MatmulSpec& spec)
      : rhs_in_place_(is_plain(spec, spec.rhs, spec.rhs_quantization)),
        lhs_in_place_(is_plain(spec, spec.lhs, spec.lhs_quantization) &&
                      spec.lhs.depth_stride == 1 && (spec.rows <= 3 || spec.columns < 64)) {
    // Columns that are used more than once must stay in the first-level cache.
    const int64_t most_bytes = rhs_in_place_ && spec.rows <= 3 ? 32768 : 4096;
    block_depth_ = even_block(spec.depth, most_bytes / sizeof(T), 64);
    longest_run = 64 * most_bytes / sizeof(T);
    name = "dots";
    column_grain = 4 * kDotColumns;
    depth_grain = 256;
    const double steps = ceil_div(spec.depth, kernels_.lanes) * (spec.rows == 1 ? 1.0 : 0.6);
    const double sums = 3.0 * ceil_div(spec.depth, block_depth_);
    cycles = round_up(spec.columns, kDotColumns) * (spec.rows * (steps + sums) + 5);
    if (!rhs_in_place_) {
      cycles += read_cycles(spec.columns, spec.rhs.stride, spec.depth, 1) +
                kDecodeCycles * spec.columns * spec.depth;
    }
    if (!lhs_in_place_) {
      cycles += read_cycles(spec.rows, spec.lhs.stride, spec.depth, spec.lhs.depth_stride);
    }
  }

  void run(const Task& task) const override {
    const int64_t stride = padded_stride<T>(block_depth_);
    const Scratch<T> lhs_buffer(lhs_in_place_ ? 0 : task.rows.size() * stride);
    const Scratch<T> rhs_buffer(rhs_in_place_ ? 0 : kDotColumns * stride);
    DotColumns<T> job{.lhs = lhs_buffer.data(),
                      .lhs_stride = lhs_in_place_ ? task.lhs.values.stride : stride,
                      .rhs = rhs_buffer.data(),
                      .rhs_stride = rhs_in_place_ ? task.rhs.values.stride : stride,
                      .out_row_stride = task.row_stride,
                      .out_column_stride = task.column_stride,
                      .rows = task.rows.size()};
    if (rhs_in_place_) {
      job.prefetch = ceil_div(256, block_depth_) * kDotColumns * job.rhs_stride;
    }
    for (int64_t k = task.depth.begin; k < task.depth.end; k += block_depth_) {
      const Range depth = task.depth.part(k, block_depth_);
      job.depth = depth.size();
      job.mode = task.mode_at(k);
      if (lhs_in_place_) {
        job.lhs = element<T>(task.lhs.values, task.rows.begin, k);
      } else {
        read_block(task.lhs, task.rows, depth, lhs_buffer.data(), stride);
      }
      for (int64_t j = task.columns.begin; j < task.columns.end; j += kDotColumns) {
        const Range columns = task.columns.part(j, kDotColumns);
        if (rhs_in_place_) {
          job.rhs = element<T>(task.rhs.values, j, k);
        } else {
          read_block(task.rhs, columns, depth, rhs_buffer.data(), stride);
        }
        job.columns = columns.size();
        job.out = task.result<T>(task.rows.begin, j);
        kernels_.multiply_dots(job);
      }
    }
  }

 private:
  const DenseKernels<T>& kernels_ = NYBBLE_FOR_THIS_CPU(dense_kernels<T>());
  bool rhs_in_place_;
  bool lhs_in_place_;
  int64_t block_depth_;
};

template <template <class> class Typed, class... Args>
std::unique_ptr<Method> make_typed(const MatmulSpec& spec, Args... args) {
  if (spec.type == ElementType::F32) return std::make_unique<Typed<float>>(spec, args...);
  if (spec.type == ElementType::F64) return std::make_unique<Typed<double>>(spec, args...);
  if (spec.type == ElementType::I32) return std::make_unique<Typed<uint32_t>>(spec, args...);
  return std::make_unique<Typed<uint64_t>>(spec, args...);
}

}  // namespace

std::unique_ptr<Method> tile_method(const MatmulSpec& spec, bool lhs_on_demand) {
  return make_typed<TileMethod>(spec, lhs_on_demand);
}

std::unique_ptr<Method> dot_method(const MatmulSpec& spec) {
  // All the rows must stay in the second-level cache.
  constexpr int64_t kMostRows = 64;
  if (spec.rhs.depth_stride != 1 || spec.rows > kMostRows) return nullptr;
  return make_typed<DotMethod>(spec);
}

}  // namespace nybble::library
