#include "library/matmul/dense/bands.h"

#include <bit>
#include <vector>

#include "library/matmul/dense/common.h"
#include "library/matmul/dense/panels.h"

namespace nybble::library {
namespace {

// A sum is one run.
constexpr int64_t kMostDepth = 4096;
constexpr int64_t kBandRows = 2 * kTileRows;
// Of the other operand, at a time.
constexpr int64_t kPartElements = 1 << 15;

bool are_finite(const float* values, int64_t count) {
  uint32_t carries = 0;
  for (int64_t i = 0; i < count; ++i)
    carries |= (std::bit_cast<uint32_t>(values[i]) & 0x7f800000) + 0x00800000;
  return carries >> 31 == 0;
}

// Some lines of a matrix as panels of `width`, in which element [i, k] is at k * width + i.
class PackedLines {
 public:
  PackedLines(int64_t most_lines, int64_t depth, int64_t width)
      : depth_(depth), width_(width), data_(round_up(most_lines, width) * depth) {}

  int64_t stride() const { return depth_ * width_; }
  const float* at(int64_t panel, int64_t k) const { return &data_[panel * stride() + k * width_]; }

  void pack(const Matrix& matrix, Range lines) {
    float* panel = data_.data();
    for (int64_t i = lines.begin; i < lines.end; i += width_, panel += stride()) {
      if (lines.end - i < width_) std::fill_n(panel, stride(), 0.0F);
      read_block(matrix.transposed(), {0, depth_}, lines.part(i, width_), panel, width_);
    }
  }

  Range band_of(int64_t panel) const {
    const auto is_zero = [&](int64_t k) {
      uint32_t bits = 0;
      for (int64_t i = 0; i < width_; ++i) bits |= std::bit_cast<uint32_t>(at(panel, k)[i]);
      return bits << 1 == 0;
    };
    Range band{0, depth_};
    while (band.size() > 1 && is_zero(band.begin)) ++band.begin;
    while (band.size() > 1 && is_zero(band.end - 1)) --band.end;
    return band;
  }

 private:
  int64_t depth_;
  int64_t width_;
  Scratch<float> data_;
};

class BandMethod final : public Method {
 public:
  explicit BandMethod(const MatmulSpec& spec) : is_lhs_banded_(spec.banded == Side::Rows) {
    name = "bands";
    row_grain = kBandRows;
    column_grain = panels_.width();
    const int64_t lines = std::clamp<int64_t>(kPartElements / spec.depth, 1, 512);
    part_lines_ = round_up(lines, is_lhs_banded_ ? kTileGrain : kBandRows);
    const MatrixLayout& other = is_lhs_banded_ ? spec.rhs : spec.lhs;
    cycles =
        (is_lhs_banded_ ? read_cycles(spec.depth, other.depth_stride, spec.columns, other.stride)
                        : read_cycles(spec.rows, other.stride, spec.depth, other.depth_stride)) +
        (spec.out.column_stride == 1 ? 1 : 1 + kScalarCycles) * spec.rows * spec.columns;
    // Each task looks through its part of the band, and reads all of the other operand.
    good_rows = is_lhs_banded_ ? spec.rows : 32 * kBandRows;
    good_columns = is_lhs_banded_ ? 8 * kTileGrain : spec.columns;
  }

  void run(const Task& task) const override {
    run_by_tiles(task, [](Range /*rows*/, Range /*columns*/) {});
  }

  void run_by_tiles(const Task& task, Finished finished) const override {
    const Range lines = is_lhs_banded_ ? task.rows : task.columns;
    const Range others = is_lhs_banded_ ? task.columns : task.rows;
    const int64_t width = is_lhs_banded_ ? kBandRows : panels_.width();
    PackedLines banded(lines.size(), task.depth.end, width);
    banded.pack(is_lhs_banded_ ? task.lhs : task.rhs, lines);
    std::vector<Range> bands(ceil_div(lines.size(), width));
    for (size_t panel = 0; panel < bands.size(); ++panel) bands[panel] = banded.band_of(panel);

    const auto multiply = [&](const Task& part) {
      is_lhs_banded_ ? multiply_columns(part, banded, bands) : multiply_rows(part, banded, bands);
    };
    for (int64_t first = others.begin; first < others.end; first += part_lines_) {
      Task part = task;
      (is_lhs_banded_ ? part.columns : part.rows) = others.part(first, part_lines_);
      if (task.column_stride == 1) {
        multiply(part);
      } else {
        for_each_scratch_block<float>(
            part, part.rows.size(), part.columns.size(), [&](Task& dense) {
              multiply(dense);
              for (int64_t i = dense.rows.begin; i < dense.rows.end; ++i)
                task.update_row(i, dense.columns, dense.result<float>(i, dense.columns.begin));
            });
      }
      if (task.column_stride == 1 && task.row_stride != 1) finished(part.rows, part.columns);
    }
    if (task.column_stride != 1 || task.row_stride == 1) finished(task.rows, task.columns);
  }

 private:
  PanelBlock<float> block_for(const Task& task) const {
    return {
        {.rhs_depth_stride = panels_.width(), .out_stride = task.row_stride, .mode = task.mode}};
  }

  void multiply_columns(const Task& task, const PackedLines& lhs,
                        std::span<const Range> bands) const {
    PackedLines rhs(task.columns.size(), task.depth.end, panels_.width());
    rhs.pack(task.rhs, task.columns);
    const bool skips =
        are_finite(rhs.at(0, 0), ceil_div(task.columns.size(), panels_.width()) * rhs.stride());
    PanelBlock<float> block = block_for(task);
    block.lhs_stride = 1;
    block.lhs_depth_stride = kBandRows;
    block.panel_stride = rhs.stride();
    block.columns = task.columns.size();
    for (int64_t panel = 0; panel < std::ssize(bands); ++panel) {
      const Range rows = task.rows.part(task.rows.begin + panel * kBandRows, kBandRows);
      const Range depth = skips ? bands[panel] : task.depth;
      block.lhs = lhs.at(panel, depth.begin);
      block.rhs = rhs.at(0, depth.begin);
      block.out = task.result<float>(rows.begin, task.columns.begin);
      block.rows = rows.size();
      block.depth = depth.size();
      panels_.multiply(block);
    }
  }

  void multiply_rows(const Task& task, const PackedLines& rhs, std::span<const Range> bands) const {
    const Scratch<float> lhs(task.rows.size() * task.depth.end);
    read_block(task.lhs, task.rows, task.depth, lhs.data(), task.depth.end);
    const bool skips = are_finite(lhs.data(), task.rows.size() * task.depth.end);
    PanelBlock<float> block = block_for(task);
    block.lhs_stride = task.depth.end;
    block.lhs_depth_stride = 1;
    block.rows = task.rows.size();
    for (int64_t panel = 0; panel < std::ssize(bands); ++panel) {
      const Range columns =
          task.columns.part(task.columns.begin + panel * panels_.width(), panels_.width());
      const Range depth = skips ? bands[panel] : task.depth;
      block.lhs = &lhs[depth.begin];
      block.rhs = rhs.at(panel, depth.begin);
      block.out = task.result<float>(task.rows.begin, columns.begin);
      block.columns = columns.size();
      block.depth = depth.size();
      panels_.multiply(block);
    }
  }

  Panels<float> panels_;
  bool is_lhs_banded_;
  int64_t part_lines_ = 0;
};

}  // namespace

std::unique_ptr<Method> band_method(const MatmulSpec& spec) {
  const bool applies = spec.banded && spec.type == ElementType::F32 && spec.depth <= kMostDepth &&
                       spec.mode == ResultMode::Store &&
                       std::min({spec.rows, spec.columns, spec.depth}) >= 32 &&
                       !spec.lhs_quantization.any() && !spec.rhs_quantization.any();
  return applies ? std::make_unique<BandMethod>(spec) : nullptr;
}

}  // namespace nybble::library
