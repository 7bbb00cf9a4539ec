#include "opt/dots/product_routine.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "library/scratch.h"

namespace nybble::opt::dots {

namespace {

constexpr size_t kLhs = 0;
constexpr size_t kRhs = kOperandArrays;

// The product of the leading batch axes that step through the array in whole, dense parts.
int64_t leading_batches(const Dims& batch, const library::MatrixLayout& layout, int64_t rows,
                        int64_t depth, int64_t count) {
  const Dims dims = concat(batch, Dims{rows, depth});
  const Dims strides = concat(layout.batch_strides, Dims{layout.stride, layout.depth_stride});
  if (is_packed(layout.type) || std::ranges::min(strides) < 0) return 1;
  int64_t last = layout.offset;
  for (size_t axis = 0; axis < dims.size(); ++axis) last += (dims[axis] - 1) * strides[axis];
  int64_t parts = 1;
  for (size_t axis = 0; axis < batch.size(); ++axis) {
    last -= (dims[axis] - 1) * strides[axis];
    if (dims[axis] > 1 && (parts * dims[axis] * strides[axis] != count || last >= strides[axis]))
      break;
    parts *= dims[axis];
  }
  return parts;
}

}  // namespace

ProductRoutine::ProductRoutine(library::MatmulSpec spec, ArrayInputs arrays)
    : spec_(std::move(spec)),
      matmul_(spec_),
      arrays_(std::move(arrays)),
      batches_(product(spec_.batch)) {
  for (const auto& array : arrays_) indexed_arrays_ += array && !array->indices.empty() ? 1 : 0;
}

std::string ProductRoutine::describe() const {
  std::string text = fmt::format("matmul {} {}", method(), spec_.describe());
  for (const auto& array : arrays_) {
    if (!array) continue;
    for (const IndexInput& index : array->indices) {
      text += fmt::format(" ${}+={}*min(${}@{}{},{})", array->input, index.stride, index.input,
                          index.offset, index.batch_strides, index.limit);
    }
  }
  return text;
}

void ProductRoutine::run(const ir::RoutineCall& call) const {
  const library::Scratch<int64_t> offsets(indexed_arrays_ * batches_);
  int64_t* next_offsets = offsets.data();
  std::array<library::ArrayData, std::tuple_size_v<ArrayInputs>> data;
  for (size_t i = 0; i < data.size(); ++i) {
    if (!arrays_[i]) continue;
    data[i].data = call.inputs[arrays_[i]->input];
    if (arrays_[i]->indices.empty()) continue;
    std::fill_n(next_offsets, batches_, 0);
    for (const IndexInput& index : arrays_[i]->indices) {
      add_offsets(index, call.inputs[index.input], next_offsets);
    }
    data[i].batch_offsets = std::exchange(next_offsets, next_offsets + batches_);
  }
  const auto operand = [](const library::ArrayData* own) {
    return library::OperandData{own[0], own[1], own[2], own[3], own[4], own[5]};
  };
  matmul_.run(operand(&data[kLhs]), operand(&data[kRhs]), call.outputs[0], call.pool);
}

int64_t ProductRoutine::partition(size_t array, int64_t count) const {
  if (indexed_arrays_ > 0 || spec_.lhs_quantization.any() || spec_.rhs_quantization.any() ||
      spec_.flops() == 0)
    return 1;
  int64_t parts = 0;
  if (array == arrays_[kLhs]->input)
    parts = leading_batches(spec_.batch, spec_.lhs, spec_.rows, spec_.depth, count);
  if (array == arrays_[kRhs]->input) {
    parts =
        std::gcd(parts, leading_batches(spec_.batch, spec_.rhs, spec_.columns, spec_.depth, count));
  }
  if (parts != 0) return parts;
  const library::MatrixLayout out{spec_.type, spec_.out.row_stride, spec_.out.column_stride, 0,
                                  spec_.out.batch_strides};
  return leading_batches(spec_.batch, out, spec_.rows, spec_.columns, count);
}

void ProductRoutine::run_batches(const ir::RoutineCall& call, int64_t first, int64_t end) const {
  matmul_.run_batches(call.inputs[arrays_[kLhs]->input], call.inputs[arrays_[kRhs]->input],
                      call.outputs[0], first, end);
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
