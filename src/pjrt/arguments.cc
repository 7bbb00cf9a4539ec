#include "pjrt/arguments.h"

#include "runtime/transfer.h"

namespace nybble::pjrt {

Shape read_shape(PJRT_Buffer_Type type, const int64_t* dims, size_t rank) {
  const std::optional<ElementType> element_type = element_type_from_pjrt(type);
  require(element_type.has_value(), "{} is not a known PJRT_Buffer_Type", int{type});
  if (element_type == ElementType::Token) return {ElementType::Token, {0}};
  require(rank <= kMaxRank, "an array has {} dimensions, but the limit is {}", rank, kMaxRank);
  const auto list = abi::list_of(dims, rank, "dims");
  Shape shape{*element_type, {list.begin(), list.end()}};
  validate(shape);
  return shape;
}

PJRT_Buffer_Type reported_type(const Shape& shape) {
  return PJRT_Buffer_Type(info(shape.type).pjrt_code);
}

std::span<const int64_t> reported_dims(const Shape& shape) {
  return std::span(shape.dims).first(shape.type == ElementType::Token ? 0 : shape.dims.size());
}

// The sizes nested in a layout are never read: XLA's hosts leave them uninitialised.
Dims read_host_layout(const PJRT_Buffer_MemoryLayout* layout, const Shape& shape) {
  if (layout == nullptr || shape.type == ElementType::Token) return {};
  if (layout->type == PJRT_Buffer_MemoryLayout_Type_Strides) {
    const auto strides =
        abi::list_of(layout->strides.byte_strides, layout->strides.num_byte_strides, "strides");
    require(strides.empty() || std::ssize(strides) == shape.rank(), "a layout of {} has {} strides",
            shape, strides.size());
    return {strides.begin(), strides.end()};
  }
  require(layout->type == PJRT_Buffer_MemoryLayout_Type_Tiled, "{} is not a kind of layout",
          int{layout->type});
  const PJRT_Buffer_MemoryLayout_Tiled& tiled = layout->tiled;
  if (tiled.num_tiles != 0) unimplemented("layouts with tiles are not supported");
  const auto order =
      abi::list_of(tiled.minor_to_major, tiled.minor_to_major_size, "minor_to_major");
  require(std::ssize(order) == shape.rank(), "a layout of {} orders {} dimensions", shape,
          order.size());
  validate_axes(order, shape.rank(), "minor_to_major");
  Dims strides(shape.rank());
  int64_t stride = runtime::host_element_size(shape.type);
  for (const int64_t axis : order) {
    strides[axis] = stride;
    stride *= shape.dims[axis];
  }
  return strides;
}

void require_row_major(const PJRT_Buffer_MemoryLayout* layout, const Shape& shape) {
  if (runtime::is_dense(shape, read_host_layout(layout, shape))) return;
  unimplemented("device arrays are dense and row-major, but another layout was asked for {}",
                shape);
}

std::span<const int64_t> minor_to_major(int rank) {
  static constexpr auto kDescending = [] {
    std::array<int64_t, kMaxRank> axes{};
    for (int i = 0; i < kMaxRank; ++i) axes[i] = kMaxRank - 1 - i;
    return axes;
  }();
  return std::span(kDescending).last(rank);
}

}  // namespace nybble::pjrt
