#include "library/matmul/byte_tiles/method.h"

#include <cstring>
#include <vector>

#include "base/arithmetic.h"
#include "library/matmul/byte_tiles/kernels.h"
#include "library/matmul/dense/tiles.h"
#include "library/matmul/operands/weights.h"
#include "library/scratch.h"

namespace nybble::library {
namespace {

class ByteTileMethod final : public Method {
 public:
  ByteTileMethod(const MatmulSpec& spec, int64_t block_size)
      : codes_(codes_of(spec.rhs.type)),
        depth_group_(common_depth_group(spec)),
        block_size_(block_size),
        plain_(tile_method(spec)) {
    name = "8-bit tiles";
    row_grain = 16 * kByteTileRows;
    column_grain = kColumns / 2;
    least_part_rows = kRows;
    const double each = 0.5 + 0.5 * round_up(spec.rows, kByteTileRows) / kernels_.panel_width;
    cycles = each * round_up(spec.columns, kernels_.panel_width) * spec.depth;
  }

  void run(const Task& task) const override {
    for (int64_t i = task.rows.begin; i < task.rows.end; i += kRows) {
      multiply_rows(task, task.rows.part(i, kRows));
    }
  }

 private:
  // The panels of one block, and the sums of these rows, fit the second-level cache together.
  static constexpr int64_t kRows = 512;
  static constexpr int64_t kColumns = 128;
  static constexpr int64_t kDepth = 512;

  void multiply_rows(const Task& task, Range rows) const {
    const int64_t depth = task.depth.size();
    const int64_t row_blocks = ceil_div(depth, block_size_);
    const int64_t padded_rows = round_up(rows.size(), kByteTileRows);
    const Scratch<ByteBlock> blocks(padded_rows * row_blocks);
    std::fill(&blocks[rows.size() * row_blocks], &blocks[padded_rows * row_blocks], ByteBlock{});
    const std::vector<Range> unusual_rows = round_rows(task, rows, blocks.data());

    const Scratch<float> sums(padded_rows * kColumns);
    ByteTileRow job{.row_stride = row_blocks,
                    .panels = {.panel_stride = kDepth / block_size_ * block_words() + 16,
                               .quads = block_size_ / 4},
                    .has_bias = task.rhs.zero || task.rhs.bias,
                    .sum_stride = kColumns};
    const Scratch<uint32_t> panels(kColumns / kernels_.panel_width * job.panels.panel_stride);
    job.panels.words = panels.data();
    for (int64_t j = task.columns.begin; j < task.columns.end; j += kColumns) {
      const Range columns = task.columns.part(j, kColumns);
      job.panel_count = ceil_div(columns.size(), kernels_.panel_width);
      std::fill_n(sums.data(), padded_rows * kColumns, 0.0F);
      for (int64_t k = 0; k < depth; k += kDepth) {
        const Range part = task.depth.part(k, kDepth);
        pack_values(task.rhs, columns, part, job.panels);
        pack_numbers(task.rhs, columns, part, job.panels);
        job.block_count = ceil_div(part.size(), block_size_);
        for (int64_t r = 0; r < padded_rows; r += kByteTileRows) {
          job.blocks = &blocks[r * row_blocks + k / block_size_];
          job.sums = &sums[r * kColumns];
          kernels_.multiply_tiles(job);
        }
      }
      for (int64_t r = 0; r < rows.size(); ++r) {
        task.update_row(rows.begin + r, columns, &sums[r * kColumns]);
      }
    }
    for (const Range unusual : unusual_rows) {
      Task again = task;
      again.rows = unusual;
      plain_->run(again);
    }
  }

  // Gives the rows that need plain arithmetic after all.
  std::vector<Range> round_rows(const Task& task, Range rows, ByteBlock* blocks) const {
    const int64_t depth = task.depth.size();
    const Scratch<float> row(depth);
    std::vector<Range> unusual;
    for (int64_t i = rows.begin; i < rows.end; ++i, blocks += ceil_div(depth, block_size_)) {
      read_block(task.lhs, {i, i + 1}, task.depth, row.data(), depth);
      NYBBLE_BYTES_FOR_THIS_CPU(round_to_bytes)(row.data(), depth, block_size_, codes_, blocks);
      if (is_ordinary(NYBBLE_FOR_THIS_CPU(measure_row)(row.data(), depth))) continue;
      if (unusual.empty() || unusual.back().end != i) unusual.push_back({i, i});
      ++unusual.back().end;
    }
    return unusual;
  }

  int64_t block_words() const { return (block_size_ / 4 + 2) * kernels_.panel_width; }

  // What lies past the edges is multiplied by zero, or never stored.
  void pack_values(const Matrix& weights, Range columns, Range depth, BytePanels panels) const {
    const int64_t width = kernels_.panel_width;
    const bool by_panel = weights.values.depth_stride == 1;
    const int64_t piece_columns = by_panel ? width : kColumns;
    const int64_t piece_depth = by_panel ? kDepth / 2 : 32;
    const Matrix lines{weights.values.transposed()};
    const Scratch<float> values(piece_columns * piece_depth);
    uint32_t* const words = panels.words;
    for (int64_t j = columns.begin; j < columns.end; j += piece_columns) {
      const Range some_columns = columns.part(j, piece_columns);
      for (int64_t k = depth.begin; k < depth.end; k += piece_depth) {
        const Range some_depth = depth.part(k, piece_depth);
        read_block(lines, some_depth, some_columns, values.data(), piece_columns);
        for (int64_t line = 0; line < some_depth.size(); line += block_size_) {
          panels.words = words + (j - columns.begin) / width * panels.panel_stride +
                         (k + line - depth.begin) / block_size_ * block_words();
          kernels_.pack_quads(&values[line * piece_columns], piece_columns,
                              ceil_div(some_columns.size(), width), codes_, panels);
        }
      }
    }
  }

  void pack_numbers(const Matrix& weights, Range columns, Range depth, BytePanels panels) const {
    const int64_t width = kernels_.panel_width;
    GroupNumberReader numbers(weights, depth_group_, kColumns, Offsets::OnSums);
    uint32_t* block = panels.words + panels.quads * width;
    for (int64_t k = depth.begin; k < depth.end; k += block_size_, block += block_words()) {
      if (k == depth.begin || k % depth_group_ == 0) numbers.read_line(k / depth_group_, columns);
      uint32_t* to = block;
      for (int64_t j = 0; j < columns.size(); j += width, to += panels.panel_stride) {
        std::memcpy(to, numbers.scales() + j * sizeof(float), width * sizeof(float));
        if (numbers.biases() == nullptr) continue;
        std::memcpy(to + width, numbers.biases() + j, width * sizeof(float));
      }
    }
  }

  const ByteTileKernels& kernels_ = NYBBLE_BYTES_FOR_THIS_CPU(byte_tile_kernels());
  const Codes& codes_;
  int64_t depth_group_;
  int64_t block_size_;
  std::unique_ptr<Method> plain_;
};

}  // namespace

std::unique_ptr<Method> byte_tile_method(const MatmulSpec& spec) {
  if (spec.arithmetic != Arithmetic::EightBit || spec.type != ElementType::F32 ||
      spec.mode != ResultMode::Store || !takes(spec, kLimbs)) {
    return nullptr;
  }
  const int64_t group = common_depth_group(spec);
  const int64_t block_size = group % 32 == 0 || group == spec.depth ? 32 : 16;
  if (group % block_size != 0 && group != spec.depth) return nullptr;
  return std::make_unique<ByteTileMethod>(spec, block_size);
}

}  // namespace nybble::library
