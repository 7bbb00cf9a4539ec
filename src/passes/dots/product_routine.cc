#include "passes/dots/product_routine.h"

#include <algorithm>
#include <utility>

#include "library/scratch.h"

namespace nybble::passes::dots {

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
  matmul_.run(library::OperandData{data[0], data[1], data[2], data[3]},
              library::OperandData{data[4], data[5], data[6], data[7]}, call.outputs[0], call.pool);
}

void ProductRoutine::add_offsets(const IndexInput& index, const std::byte* data,
                                 int64_t* offsets) const {
  for (int64_t batch = 0; batch < batches_; ++batch) {
    const int64_t place =
        index.offset + library::batch_offset(spec_.batch, index.batch_strides, batch);
    const uint64_t bits = read_element(data, place, bit_width(index.type));
    const uint64_t value =
        is_signed(index.type) ? std::max<int64_t>(decode_integer(bits, index.type), 0) : bits;
    offsets[batch] += std::min<uint64_t>(value, index.limit) * index.stride;
  }
}

}  // namespace nybble::passes::dots
