#include "library/matmul/bytes/method.h"

#include "library/matmul/bytes/kernels.h"
#include "library/matmul/dense/common.h"
#include "library/matmul/operands/decode.h"

namespace nybble::library {
namespace {

bool is_byte(const MatrixLayout& layout) {
  return layout.type == ElementType::I8 || layout.type == ElementType::U8;
}

// Blocks are as in the method for floats.
class ByteMethod final : public Method {
 public:
  explicit ByteMethod(const MatmulSpec& spec)
      : is_lhs_signed_(is_signed(spec.lhs.type)), all_columns_(spec.columns) {
    const bool has_few_rows = spec.rows <= kRows && spec.rhs.stride == 1;
    const int64_t most_words = has_few_rows ? 96 : 256;
    block_depth_ = even_block(spec.depth, most_words / kernels_.step_words * kStepBytes, 64);
    block_columns_ = has_few_rows ? 384 : 256;
    name = "byte products";
    row_grain = kernels_.tile_rows;
    column_grain = kernels_.width;
    depth_grain = 512;
    good_rows = 4 * kRows;
    good_columns = block_columns_ / 2;
    least_part_rows = 4 * kRows;
    least_part_columns = block_columns_;
    const double steps = ceil_div(spec.depth, kStepBytes);
    const double packing =
        kernels_.step_words * (2 * kCopyCycles + (spec.rhs.stride == 1 ? 0 : kTransposeCycles));
    cycles =
        steps * round_up(spec.columns, kernels_.width) * (spec.rows * kernels_.cycles + packing) +
        kLineCycles * (spec.rows + steps);
  }

  void run(const Task& task) const override {
    run_by_tiles(task, [](Range /*rows*/, Range /*columns*/) {});
  }

  void run_by_tiles(const Task& task, Finished finished) const override {
    const int64_t most_columns = even_block(task.columns.size(), block_columns_, kTileGrain);
    const int64_t room = round_up(most_columns, kernels_.width);
    const int64_t most_words = words_in(block_depth_);
    const int64_t line_words = padded_stride<uint32_t>(most_words);
    const Scratch<uint32_t> panels((most_words + 1) * room);
    const Scratch<uint32_t> lines(std::max<int64_t>(kRows, kernels_.width) * line_words);
    const Scratch<uint32_t> column_excess(room);
    ByteProduct block{.is_lhs_signed = is_lhs_signed_,
                      .is_rhs_signed = is_signed(task.rhs.values.type),
                      .lhs = lines.data(),
                      .lhs_stride = line_words,
                      .rhs = panels.data(),
                      .panel_stride = (most_words + 1) * kernels_.width,
                      .column_excess = column_excess.data(),
                      .out_stride = task.row_stride};
    for (int64_t j = task.columns.begin; j < task.columns.end; j += most_columns) {
      const Range columns = task.columns.part(j, most_columns);
      for (int64_t k = task.depth.begin; k < task.depth.end; k += block_depth_)
        multiply_block(task, columns, task.depth.part(k, block_depth_), block, finished);
    }
  }

 private:
  static constexpr int64_t kRows = 48;

  static ByteLines lines_of(const Array& array, Range lines, Range along) {
    return {element<uint8_t>(array, lines.begin, along.begin), array.stride, lines.size(),
            along.size(), is_signed(array.type)};
  }

  int64_t words_in(int64_t depth) const {
    return ceil_div(depth, kStepBytes) * kernels_.step_words;
  }

  void multiply_block(const Task& task, Range columns, Range depth, ByteProduct& block,
                      Finished finished) const {
    block.columns = columns.size();
    block.depth = depth.size();
    block.mode = task.mode_at(depth.begin);
    block.ahead = {};
    pack_rhs(task.rhs.values, columns, depth, block);
    kernels_.finish_panels(block);
    for (int64_t i = task.rows.begin; i < task.rows.end; i += kRows) {
      const Range rows = task.rows.part(i, kRows);
      if (const int64_t left = task.rows.end - i; !block.ahead && left <= kLookaheadRows) {
        const int64_t tiles = ceil_div(left, row_grain) * ceil_div(block.columns, kernels_.width);
        block.ahead = look_past(task, columns, depth, all_columns_,
                                tiles * (block.depth / kStepBytes / kStepsPerFetch));
      }
      pack_lhs(task.lhs, rows, depth, block);
      block.rows = rows.size();
      block.out = task.result<uint32_t>(i, columns.begin);
      kernels_.multiply(block);
      if (depth.end == task.depth.end) finished(rows, columns);
    }
  }

  void pack_lhs(const Matrix& lhs, Range rows, Range depth, const ByteProduct& block) const {
    if (lhs.source == nullptr)
      return kernels_.pack_lines(lines_of(lhs.values, rows, depth), true, block.lhs,
                                 block.lhs_stride);
    const Scratch<uint8_t> bytes(rows.size() * depth.size());
    (*lhs.source)({lhs.batch, rows.begin, rows.size(), depth.begin, depth.size(), bytes.data(),
                   depth.size()});
    kernels_.pack_lines({bytes.data(), depth.size(), rows.size(), depth.size(), is_lhs_signed_},
                        true, block.lhs, block.lhs_stride);
  }

  void pack_rhs(const Array& rhs, Range columns, Range depth, const ByteProduct& block) const {
    if (rhs.stride == 1) {
      return kernels_.pack_panels(lines_of(rhs.transposed(), depth, columns), block.rhs,
                                  block.panel_stride);
    }
    // The room for the left operand is still free.
    const int64_t width = kernels_.width;
    uint32_t* panel = block.rhs;
    for (int64_t j = columns.begin; j < columns.end; j += width, panel += block.panel_stride) {
      const Range some = columns.part(j, width);
      kernels_.pack_lines(lines_of(rhs, some, depth), false, block.lhs, block.lhs_stride);
      NYBBLE_FOR_THIS_CPU(transpose_block)(
          {block.lhs, block.lhs_stride, panel, width, some.size(), words_in(depth.size())},
          sizeof(uint32_t));
    }
  }

  const ByteKernels& kernels_ = NYBBLE_BYTES_FOR_THIS_CPU(byte_kernels());
  bool is_lhs_signed_;
  int64_t all_columns_;
  int64_t block_depth_ = 0;
  int64_t block_columns_ = 0;
};

}  // namespace

std::unique_ptr<Method> byte_method(const MatmulSpec& spec) {
  const bool applies = spec.type == ElementType::I32 && is_byte(spec.lhs) && is_byte(spec.rhs) &&
                       spec.lhs.depth_stride == 1 && spec.out.column_stride == 1 &&
                       (spec.rhs.stride == 1 || spec.rhs.depth_stride == 1);
  return applies ? std::make_unique<ByteMethod>(spec) : nullptr;
}

}  // namespace nybble::library
