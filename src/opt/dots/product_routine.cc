#include "opt/dots/product_routine.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/walk.h"
#include "library/scratch.h"

namespace nybble::opt::dots {

using library::Side;

ProductRoutine::ProductRoutine(library::MatmulSpec spec, OperandInputs lhs, OperandInputs rhs,
                               const Machine& machine)
    : spec_(std::move(spec)),
      matmul_(spec_, machine),
      lhs_(std::move(lhs)),
      rhs_(std::move(rhs)),
      batches_(product(spec_.batch)) {
  for_each_array(
      [&](const ArrayInput& array) { indexed_arrays_ += array.indices.empty() ? 0 : 1; });
}

void ProductRoutine::for_each_array(FunctionRef<void(const ArrayInput&)> visit) const {
  for (const OperandInputs* operand : {&lhs_, &rhs_}) {
    visit(operand->values);
    library::for_each_term(
        [&](library::TermInfo /*info*/, const std::optional<ArrayInput>& array) {
          if (array) visit(*array);
        },
        operand->terms);
  }
}

double ProductRoutine::bytes_read(size_t input) const {
  std::optional<double> bytes;
  const auto count = [&](const ArrayInput& array, const library::GroupLayout& groups,
                         int64_t lines) {
    if (array.input != input) return;
    const double elements = static_cast<double>(batches_) * ceil_div(lines, groups.group) *
                            ceil_div(spec_.depth, groups.depth_group);
    bytes = bytes.value_or(0) + elements * bit_width(groups.layout.type) / 8;
  };
  for (const bool is_lhs : {true, false}) {
    const OperandInputs& operand = is_lhs ? lhs_ : rhs_;
    const int64_t lines = is_lhs ? spec_.rows : spec_.columns;
    count(operand.values, {is_lhs ? spec_.lhs : spec_.rhs}, lines);
    library::for_each_term(
        [&](library::TermInfo /*info*/, const auto& array, const auto& groups) {
          if (array) count(*array, *groups, lines);
        },
        operand.terms, is_lhs ? spec_.lhs_quantization : spec_.rhs_quantization);
  }
  return bytes.value_or(Routine::bytes_read(input));
}

std::string ProductRoutine::describe() const {
  std::string text = fmt::format("matmul {} {}", method(), spec_.describe());
  for_each_array([&](const ArrayInput& array) {
    for (const IndexInput& index : array.indices) {
      text += fmt::format(" ${}+={}*min(${}@{}{},{})", array.input, index.stride, index.input,
                          index.offset, index.batch_strides, index.limit);
    }
  });
  return text;
}

library::Operands ProductRoutine::bind(const ir::RoutineCall& call, int64_t* offsets) const {
  const auto bind_array = [&](const ArrayInput& array) -> library::ArrayData {
    if (array.indices.empty()) return {call.inputs[array.input]};
    std::fill_n(offsets, batches_, 0);
    for (const IndexInput& index : array.indices)
      add_offsets(index, call.inputs[index.input], offsets);
    return {call.inputs[array.input], std::exchange(offsets, offsets + batches_)};
  };
  const auto bind_operand = [&](const OperandInputs& inputs) {
    library::OperandData data{bind_array(inputs.values)};
    if (inputs.table) data.table = reinterpret_cast<const float*>(call.inputs[*inputs.table]);
    library::for_each_term(
        [&](library::TermInfo /*info*/, const auto& array, library::ArrayData& bound) {
          if (array) bound = bind_array(*array);
        },
        inputs.terms, data.terms);
    return data;
  };
  return {bind_operand(lhs_), bind_operand(rhs_)};
}

void ProductRoutine::run(const ir::RoutineCall& call) const {
  const library::Scratch<int64_t> offsets(offset_count());
  matmul_.run(bind(call, offsets.data()), {call.outputs[0], call.sink}, call.pool);
}

// The first cut follows the result's outer axis.
Side ProductRoutine::side_of(size_t cut) const {
  const bool rows_are_outer = spec_.out.row_stride >= spec_.out.column_stride;
  return rows_are_outer == (cut == 0) ? Side::Rows : Side::Columns;
}

int64_t ProductRoutine::unit_of(Side side) const {
  const int64_t lines = side == Side::Rows ? spec_.rows : spec_.columns;
  return matmul_.least_part(side) < lines ? 1 : lines;
}

std::vector<ir::Cut> ProductRoutine::cuts(const ir::Node& node) const {
  if (matmul_.least_part(Side::Rows) == 0) return {};
  return {cut_along(side_of(0), node), cut_along(side_of(1), node)};
}

ir::Cut ProductRoutine::cut_along(Side side, const ir::Node& node) const {
  const bool by_rows = side == Side::Rows;
  const int64_t unit = unit_of(side);
  ir::Cut cut{batches_ * (by_rows ? spec_.rows : spec_.columns) / unit,
              matmul_.least_part(side) / unit, std::vector<int64_t>(node.operands.size() + 1, 1)};
  const auto parts = [&](const library::GroupLayout& groups, int64_t lines, int64_t length,
                         bool is_cut, int64_t count) -> int64_t {
    const library::MatrixLayout& layout = groups.layout;
    if (is_packed(layout.type) || layout.depth_run > 1 || groups.gathered > 0) return 1;
    const Walk walk{concat(spec_.batch, Dims{ceil_div(lines, groups.group),
                                             ceil_div(length, groups.depth_group)}),
                    concat(layout.batch_strides, Dims{layout.stride, layout.depth_stride})};
    const bool has_lines = is_cut && unit == 1 && groups.group == 1;
    return parts_in_turn(walk, spec_.batch.size() + (has_lines ? 1 : 0), layout.offset, count);
  };
  for (const bool is_lhs : {true, false}) {
    const auto note = [&](const ArrayInput& array, const library::GroupLayout& groups) {
      if (!array.indices.empty()) return;
      cut.partitions[array.input] = parts(groups, is_lhs ? spec_.rows : spec_.columns, spec_.depth,
                                          is_lhs == by_rows, node.operands[array.input].count());
    };
    const OperandInputs& operand = is_lhs ? lhs_ : rhs_;
    note(operand.values, {is_lhs ? spec_.lhs : spec_.rhs});
    library::for_each_term(
        [&](library::TermInfo term, const auto& array, const auto& groups) {
          // A method may look at the zero points of all columns.
          if (array && !term.is_zero) note(*array, *groups);
        },
        operand.terms, is_lhs ? spec_.lhs_quantization : spec_.rhs_quantization);
  }
  library::MatrixLayout out{spec_.type, spec_.out.row_stride, spec_.out.column_stride, 0,
                            spec_.out.batch_strides};
  if (!by_rows) std::swap(out.stride, out.depth_stride);
  cut.partitions.back() = parts({out}, by_rows ? spec_.rows : spec_.columns,
                                by_rows ? spec_.columns : spec_.rows, true, node.shape().count());
  return cut;
}

void ProductRoutine::run_part(const ir::RoutineCall& call, size_t cut, int64_t first,
                              int64_t end) const {
  const library::Scratch<int64_t> offsets(offset_count());
  const Side side = side_of(cut);
  const int64_t unit = unit_of(side);
  matmul_.run_part(bind(call, offsets.data()), {call.outputs[0], call.sink}, side, first * unit,
                   end * unit);
}

void ProductRoutine::add_offsets(const IndexInput& index, const std::byte* data,
                                 int64_t* offsets) const {
  for (int64_t batch = 0; batch < batches_; ++batch) {
    const int64_t place =
        index.offset + library::batch_offset(spec_.batch, index.batch_strides, batch);
    const uint64_t bits = read_element(data, place, bit_width(index.type));
    offsets[batch] += clamp_index(bits, index.type, index.limit) * index.stride;
  }
}

}  // namespace nybble::opt::dots
