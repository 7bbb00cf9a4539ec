// The methods for a few rows against packed weights. See planes.h for how they decode.
#include <array>
#include <numeric>

#include "base/arithmetic.h"
#include "library/matmul/byte_tiles.h"
#include "library/matmul/method.h"
#include "library/matmul/planes.h"
#include "library/matmul/weights.h"
#include "library/scratch.h"

namespace nybble::library {
namespace {

// With more, tiles that keep their sums in registers are faster.
constexpr int64_t kMostFloatRows = 12;

class PlaneMethod : public Method {
 public:
  PlaneMethod(const MatmulSpec& spec, const PlaneKernels& kernels, bool rounds,
              std::unique_ptr<Method> plain)
      : kernels_(kernels),
        codes_(codes_of(spec.rhs.type)),
        unit_(kernels.unit * (kernels.has_factor ? codes_.factor : 1)),
        depth_group_(common_depth_group(spec)),
        rounds_(rounds),
        plain_(std::move(plain)) {
    name = rounds ? "8-bit planes" : "planes";
    const double each = rounds ? 0.3 + 0.3 * spec.rows : 0.7 + 0.6 * spec.rows;
    cycles = each * spec.columns * spec.depth / kernels.lanes;
  }

  void run(const Task& task) const final {
    const int64_t depth = task.depth.size();
    const Scratch<float> activations(task.rows.size() * depth);
    read_block(task.lhs, task.rows, task.depth, activations.data(), depth);
    if (!starts_on_bytes(task.rhs.values) ||
        !are_ordinary(activations.data(), task.rows.size(), depth, unit_)) {
      return plain_->run(task);
    }
    multiply(task, activations.data());
  }

 protected:
  virtual void multiply(const Task& task, const float* activations) const = 0;

  int64_t vector_weights() const { return kernels_.lanes * kernels_.planes; }

  // Such sums include an offset, and so grow faster, with their rounding errors.
  bool is_subnormal() const { return kernels_.unit > 1; }

  const PlaneKernels& kernels_;
  const Codes& codes_;
  float unit_;
  int64_t depth_group_;
  bool rounds_;  // The activations, to 8 bits.

 private:
  std::unique_ptr<Method> plain_;
};

// For weights that are contiguous along the depth.
class ColumnMethod final : public PlaneMethod {
 public:
  ColumnMethod(const MatmulSpec& spec, const PlaneKernels& kernels, bool rounds, DepthSteps steps)
      : PlaneMethod(spec, kernels, rounds, dot_method(spec)), steps_(std::move(steps)) {
    column_grain = 4 * kPlaneColumns;
  }

 private:
  void multiply(const Task& task, const float* activations) const override {
    const int64_t rows = task.rows.size();
    const int64_t depth = task.depth.size();
    const int64_t step_floats = kernels_.arranged_vectors * kernels_.lanes;
    const Scratch<float> arranged(steps_.count() * rows * step_floats);
    for (int64_t s = 0; s < steps_.count(); ++s) {
      const int64_t first = std::min(s * vector_weights(), depth - vector_weights());
      for (int64_t r = 0; r < rows; ++r) {
        kernels_.arrange(activations + r * depth + first, s * vector_weights() - first, unit_,
                         codes_, &arranged[(s * rows + r) * step_floats]);
      }
    }
    ColumnJob job{.codes = &codes_, .activations = arranged.data(), .rows = rows};
    multiply_by_columns(task, steps_, depth_group_, job, kernels_.multiply_columns);
  }

  DepthSteps steps_;
};

// For weights that are contiguous along the columns.
class LineMethod final : public PlaneMethod {
 public:
  LineMethod(const MatmulSpec& spec, const PlaneKernels& kernels, bool rounds)
      : PlaneMethod(spec, kernels, rounds, tile_method(spec)) {
    column_grain = vector_weights();
    depth_grain = depth_group_ < spec.depth ? std::lcm(depth_group_, kPlaneDepth) : kMostLines;
    prefers_depth_split = true;
  }

 private:
  // Ending a sum here, even within a group, keeps its rounding error small.
  static constexpr int64_t kMostLines = 256;
  // The sums of a strip of columns stay in the first-level cache.
  static constexpr int64_t kStripSums = 4096;
  static constexpr std::array<std::byte, 2 * kStripSums> kZeros{};

  void multiply(const Task& task, const float* activations) const override {
    const int64_t most = std::max<int64_t>(kStripSums / task.rows.size() / vector_weights(), 2);
    const int64_t vectors = ceil_div(task.columns.size(), vector_weights());
    const int64_t strip = ceil_div(vectors, ceil_div(vectors, most)) * vector_weights();
    for (int64_t j = task.columns.begin; j < task.columns.end; j += strip) {
      multiply_strip(task, task.columns.part(j, strip), activations);
    }
  }

  void multiply_strip(const Task& task, Range wanted, const float* activations) const {
    // A last strip of less than a vector reaches back into the one before.
    const Range columns{std::min(wanted.begin, wanted.end - vector_weights()), wanted.end};
    const Array& weights = task.rhs.values;
    const int64_t rows = task.rows.size();
    const int64_t vectors = ceil_div(columns.size(), vector_weights());
    const int64_t last_column = columns.size() - vector_weights();
    const int64_t count = vectors * vector_weights() * rows;
    const Scratch<float> sums(2 * count);
    std::fill_n(sums.data(), 2 * count, 0.0F);
    GroupNumberReader numbers(task.rhs, depth_group_, columns.size());
    std::array<float, kMostPlaneRows> activation_sums{};
    std::array<ByteBlock, kMostPlaneRows> blocks;
    const int64_t most_lines = rounds_ ? blocks[0].bytes.size() : is_subnormal() ? 64 : kMostLines;
    LineJob lines{.codes = &codes_,
                  .line_bytes = weights.depth_stride * weights.bits / 8,
                  .zeros = kZeros.data(),
                  .vectors = vectors,
                  .last_byte = last_column * weights.bits / 8,
                  .activation_stride = task.depth.size(),
                  .unit = unit_,
                  .blocks = blocks.data(),
                  .rows = rows,
                  .sums = sums.data()};
    for (int64_t k = task.depth.begin; k < task.depth.end; k += lines.lines) {
      const int64_t group = k / depth_group_;
      lines.lines = std::min({task.depth.end, (group + 1) * depth_group_, k + most_lines}) - k;
      lines.weights = weights.address(columns.begin, k);
      lines.activations = activations + (k - task.depth.begin);
      for (int64_t r = 0; rounds_ && r < rows; ++r) {
        NYBBLE_FOR_THIS_CPU(round_to_bytes)(lines.activations + r * lines.activation_stride,
                                            lines.lines, lines.lines, codes_, &blocks[r]);
      }
      numbers.prefetch_line(group, columns);
      kernels_.multiply_lines(lines);
      if (k == task.depth.begin || k % depth_group_ == 0) numbers.read_line(group, columns);
      for (int64_t r = 0; r < rows && (is_subnormal() || numbers.biases() != nullptr); ++r) {
        const float* row = lines.activations + r * lines.activation_stride;
        activation_sums[r] = std::reduce(row, row + lines.lines);
      }
      kernels_.finish_group({&codes_, sums.data(), &sums[count], vectors, last_column, rows,
                             numbers.scales(), numbers.biases(), activation_sums.data(),
                             blocks.data()});
    }
    store_totals(task, columns, wanted.begin, &sums[count]);
  }

  void store_totals(const Task& task, Range columns, int64_t first_wanted,
                    const float* totals) const {
    const int64_t plane_step = kernels_.in_order ? kernels_.lanes : 1;
    const int64_t lane_step = kernels_.in_order ? 1 : kernels_.planes;
    for (int64_t j = columns.begin; j < columns.end; j += vector_weights()) {
      const int64_t first = std::min(j, columns.end - vector_weights());
      for (int64_t p = 0; p < kernels_.planes; ++p) {
        for (int64_t r = task.rows.begin; r < task.rows.end; ++r) {
          for (int64_t lane = 0; lane < kernels_.lanes; ++lane, ++totals) {
            const int64_t column = first + p * plane_step + lane * lane_step;
            if (column < std::max(j, first_wanted)) continue;
            update(*task.result<float>(r, column), *totals, task.mode);
          }
        }
      }
    }
  }
};

const PlaneKernels* float_kernels(const MatmulSpec& spec) {
  if (spec.rows <= 2 && spec.arithmetic != Arithmetic::Plain &&
      multiplies_subnormals_at_full_speed()) {
    if (const auto* kernels = NYBBLE_FOR_THIS_CPU(subnormal_kernels)(spec.rhs.type)) return kernels;
  }
  return NYBBLE_FOR_THIS_CPU(plane_kernels)(spec.rhs.type);
}

}  // namespace

std::unique_ptr<Method> packed_method(const MatmulSpec& spec) {
  const PlaneKernels* rounding = spec.arithmetic == Arithmetic::EightBit
                                     ? NYBBLE_FOR_THIS_CPU(eight_bit_kernels)(spec.rhs.type)
                                     : nullptr;
  const bool rounds = rounding != nullptr;
  const PlaneKernels* kernels = rounds ? rounding : float_kernels(spec);
  const bool must_scale_first = spec.arithmetic == Arithmetic::Plain && spec.rhs_quantization.any();
  if (kernels == nullptr || spec.type != ElementType::F32 || must_scale_first ||
      spec.rows > (rounds ? kMostPlaneRows : kMostFloatRows)) {
    return nullptr;
  }
  if (spec.rhs.depth_stride == 1) {
    // Steps that overlap multiply some weights by zero, which would turn an infinity into a NaN.
    if (kernels->in_order && spec.depth % (kernels->lanes * kernels->planes) != 0) return nullptr;
    DepthSteps steps(spec, kernels->lanes, kernels->planes, kernels->group_window);
    if (steps.count() == 0) return nullptr;
    return std::make_unique<ColumnMethod>(spec, *kernels, rounds, std::move(steps));
  }
  const bool fills_vectors = spec.columns >= kernels->lanes * kernels->planes &&
                             spec.columns * bit_width(spec.rhs.type) % 8 == 0;
  if (spec.rhs.stride != 1 || !fills_vectors || common_depth_group(spec) < 2 * kPlaneDepth) {
    return nullptr;
  }
  return std::make_unique<LineMethod>(spec, *kernels, rounds);
}

}  // namespace nybble::library
