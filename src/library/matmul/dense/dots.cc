#include "library/matmul/dense/dots.h"

#include "library/matmul/dense/common.h"
#include "library/matmul/dense/tiles.h"

namespace nybble::library {
namespace {

constexpr size_t kLongColumnBytes = 4096;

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
    least_part_columns = 16 * column_grain;
    const double steps = ceil_div(spec.depth, kernels_.lanes) * (spec.rows == 1 ? 1.0 : 0.6);
    const double sums = 3.0 * ceil_div(spec.depth, block_depth_);
    cycles = round_up(spec.columns, kDotColumns) *
             (spec.rows * (steps + sums) + (rhs_in_place_ ? 0 : 5));
    if (!rhs_in_place_) {
      cycles +=
          read_cycles(spec.columns, spec.rhs.stride, spec.depth, 1) +
          (kDecodeCycles + further_term_cycles(spec.rhs_quantization)) * spec.columns * spec.depth;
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
      // Long columns are followed: the next ones would leave the cache before their turn.
      job.prefetch = block_depth_ * sizeof(T) > kLongColumnBytes
                         ? 512 / sizeof(T)
                         : ceil_div(256, block_depth_) * kDotColumns * job.rhs_stride;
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
      const int64_t at_once = rhs_in_place_ ? task.columns.size() : kDotColumns;
      for (int64_t j = task.columns.begin; j < task.columns.end; j += at_once) {
        const Range columns = task.columns.part(j, at_once);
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

}  // namespace

std::unique_ptr<Method> dot_method(const MatmulSpec& spec) {
  // All the rows must stay in the second-level cache.
  constexpr int64_t kMostRows = 64;
  if (spec.rhs.depth_stride != 1 || spec.rows > kMostRows) return nullptr;
  return make_typed<DotMethod>(spec);
}

std::unique_ptr<Method> cheaper_dense_method(const MatmulSpec& spec) {
  std::unique_ptr<Method> tiles = tile_method(spec);
  std::unique_ptr<Method> dots = dot_method(spec);
  return std::move(dots && dots->cycles < tiles->cycles ? dots : tiles);
}

}  // namespace nybble::library
