// The layouts extension, which is how a host learns that narrow types are packed.
#include "pjrt/layouts.h"

#include "abi/front.h"
#include "base/join.h"
#include "pjrt/arguments.h"
#include "pjrt/buffer.h"
#include "pjrt/executable.h"
#include "pjrt/functions.h"

PJRT_Layouts_MemoryLayout::PJRT_Layouts_MemoryLayout(const nybble::Shape& shape)
    : rank(static_cast<int>(nybble::pjrt::reported_dims(shape).size())),
      bits(bit_width(shape.type)) {}

std::string PJRT_Layouts_MemoryLayout::text() const {
  std::string text = "{" + nybble::joined(nybble::pjrt::minor_to_major(rank), ",");
  if (bits < 8) text += fmt::format(":E({})", bits);
  return text + '}';
}

namespace nybble::pjrt {
namespace {

void destroy(PJRT_Layouts_MemoryLayout_Destroy_Args& args) { delete args.layout; }

void serialize(PJRT_Layouts_MemoryLayout_Serialize_Args& args) {
  give(need(args.layout, "layout").text(), args.serialized_bytes, args.serialized_bytes_size,
       args.serialized_layout, args.serialized_layout_deleter);
}

template <class Args>
void default_layout(Args& args) {
  args.layout = new PJRT_Layouts_MemoryLayout(read_shape(args.type, args.dims, args.num_dims));
}

void buffer_layout(PJRT_Layouts_PJRT_Buffer_MemoryLayout_Args& args) {
  args.layout = new PJRT_Layouts_MemoryLayout(need(args.buffer, "buffer").shape());
}

void output_layouts(PJRT_Layouts_PJRT_Executable_GetOutputLayouts_Args& args) {
  lend(compiled_of(args).results.layouts, args.layouts, args.num_outputs);
}

void parameter_layouts(PJRT_Layouts_PJRT_Executable_GetParameterLayouts_Args& args) {
  lend(compiled_of(args).parameters.layouts, args.layouts, args.num_parameters);
}

}  // namespace

PJRT_Extension_Base* layouts_extension(PJRT_Extension_Base* next) {
  using abi::guarded;
  static PJRT_Layouts_Extension extension{
      {PJRT_Layouts_Extension_STRUCT_SIZE, PJRT_Extension_Type_Layouts, next},
      guarded<destroy>,
      guarded<serialize>,
      guarded<default_layout<PJRT_Layouts_PJRT_Client_GetDefaultLayout_Args>>,
      guarded<buffer_layout>,
      guarded<default_layout<PJRT_Layouts_PJRT_Topology_GetDefaultLayout_Args>>,
      guarded<output_layouts>,
      guarded<parameter_layouts>};
  return &extension.base;
}

}  // namespace nybble::pjrt
