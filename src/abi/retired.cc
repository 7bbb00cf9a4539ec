#include "abi/retired.h"

#include <cstring>
#include <memory>

#include "abi/front.h"
#include "base/xla_types.h"

namespace nybble::abi {
namespace {

using Serialized = PJRT_Executable_Serialize_Args;

// A list that is too long for its inline room is the caller's to delete[].
template <class List, class Element>
void fill_list(List& list, size_t size, const Element& element) {
  using Value = std::remove_pointer_t<decltype(list.heap)>;
  list.size = static_cast<int64_t>(size);
  Value* values = size > std::size(list.inlined) ? list.heap = new Value[size] : list.inlined;
  for (size_t i = 0; i < size; ++i) values[i] = element(i);
}

PJRT_Error* trimmed_shape(PJRT_Buffer_OnDeviceTrimmedShape_Args& args) {
  PJRT_Buffer_ElementType_Args type{.buffer = args.buffer};
  PJRT_Buffer_Dimensions_Args shape{.buffer = args.buffer};
  PJRT_Buffer_UnpaddedDimensions_Args unpadded{.buffer = args.buffer};
  PJRT_Buffer_DynamicDimensionIndices_Args dynamic{.buffer = args.buffer};
  PJRT_Buffer_GetMemoryLayout_Args layout{.buffer = args.buffer};
  if (PJRT_Error* error = call_handler(type)) return error;
  if (PJRT_Error* error = call_handler(shape)) return error;
  if (PJRT_Error* error = call_handler(dynamic)) return error;
  if (PJRT_Error* error = call_handler(layout)) return error;
  if (args.is_logical_on_device_shape) {
    if (PJRT_Error* error = call_handler(unpadded)) return error;
    shape.dims = unpadded.unpadded_dims;
  }

  const std::optional<ElementType> element_type = element_type_from_pjrt(type.type);
  require(element_type.has_value(), "unknown element type {}", int{type.type});
  args.element_type = xla_code(*element_type);
  fill_list(args.dimensions, shape.num_dims, [&](size_t axis) { return shape.dims[axis]; });
  fill_list(args.dynamic_dimensions, shape.num_dims, [&](size_t axis) {
    return std::count(dynamic.dynamic_dim_indices,
                      dynamic.dynamic_dim_indices + dynamic.num_dynamic_dims, axis) > 0;
  });
  std::memset(&args.layout, 0, sizeof(args.layout));
  args.has_layout = layout.layout.type == PJRT_Buffer_MemoryLayout_Type_Tiled;
  if (!args.has_layout) return nullptr;
  const PJRT_Buffer_MemoryLayout_Tiled& tiled = layout.layout.tiled;
  fill_list(args.layout.minor_to_major, tiled.minor_to_major_size,
            [&](size_t i) { return tiled.minor_to_major[i]; });
  const int64_t* tile_dim = tiled.tile_dims;
  fill_list(args.layout.tiles, tiled.num_tiles, [&](size_t i) {
    PJRT_XLA_Tile tile{};
    fill_list(tile.dimensions, tiled.tile_dim_sizes[i], [&](size_t) { return *tile_dim++; });
    return tile;
  });
  return nullptr;
}

}  // namespace

void wrap_serialized_executable(PJRT_Executable_Serialize_Args& args) {
  args.serialized_executable = reinterpret_cast<PJRT_SerializedExecutable*>(new Serialized(args));
}

void add_retired_functions(Handlers& handlers) {
  handlers.add<trimmed_shape>();
  handlers.add([](PJRT_SerializedExecutable_Data_Args& args) {
    const auto* serialized = reinterpret_cast<Serialized*>(args.serialized_executable);
    args.data = serialized->serialized_bytes;
    args.data_size = serialized->serialized_bytes_size;
  });
  handlers.add([](PJRT_SerializedExecutable_Destroy_Args& args) {
    const std::unique_ptr<Serialized> owner(
        reinterpret_cast<Serialized*>(args.serialized_executable));
    if (owner) owner->serialized_executable_deleter(owner->serialized_executable);
  });
}

}  // namespace nybble::abi
