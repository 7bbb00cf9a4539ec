#include <cstring>

#include "abi/values.h"
#include "bridge/memories.h"
#include "bridge/parts.h"

namespace nybble::bridge {
namespace {

constexpr int kFirstVersionWithMutableZeroCopy = 49;

void require_known(PJRT_Buffer_Type type) {
  const std::vector<int>& since = abi::history().element_types_since;
  if (target().is_newer_than_known()) return;
  if (type >= 0 && type < std::ssize(since) && since[type] <= target().revision().position) return;
  unimplemented("the plugin's PJRT {} has no PJRT_Buffer_Type {}", target().revision().name(),
                int{type});
}

// Hosts leave the sizes inside a layout uninitialised, and some plugins check them.
PJRT_Buffer_MemoryLayout exact_layout(const PJRT_Buffer_MemoryLayout& given) {
  auto layout = abi::sized(PJRT_Buffer_MemoryLayout{.type = given.type});
  if (given.type == PJRT_Buffer_MemoryLayout_Type_Strides) {
    layout.strides = abi::sized(given.strides);
    layout.strides.extension_start = nullptr;
  } else {
    layout.tiled = abi::sized(given.tiled);
    layout.tiled.extension_start = nullptr;
  }
  return layout;
}

// These give the target exact copies of nested structs, for the length of a call.
template <class Pointer>
class ExactLayout {
 public:
  explicit ExactLayout(Pointer& field) : replacement_(field) {
    if (field != nullptr) field = &(copy_ = exact_layout(*field));
  }

 private:
  PJRT_Buffer_MemoryLayout copy_;
  Replacement<Pointer> replacement_;
};

template <class T>
class ExactArray {
 public:
  explicit ExactArray(T*& field, size_t count = 1) : replacement_(field) {
    // A target that is newer than we know may read the fields that a copy would lose.
    if (field == nullptr || count == 0 || target().is_newer_than_known()) return;
    copy_ = abi::copy_array(field, count, "an array");
    field = copy_.data();
  }

 private:
  std::vector<std::remove_const_t<T>> copy_;
  Replacement<T*> replacement_;
};

PJRT_Error* from_host(PJRT_Client_BufferFromHostBuffer_Args& args) {
  require_known(args.type);
  const ExactLayout layout(args.device_layout);
  const Placement placement(Struct::Client_BufferFromHostBuffer_Args, args.memory, &args.device);
  // Leave to change the host's memory is leave that a target need not use.
  const Replacement semantics(args.host_buffer_semantics);
  if (args.host_buffer_semantics == PJRT_HostBufferSemantics_kMutableZeroCopy &&
      target().minor() < kFirstVersionWithMutableZeroCopy) {
    args.host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableZeroCopy;
  }
  return forward(args);
}

// For the calls that describe a new buffer with shape_ fields.
template <class Args>
PJRT_Error* create_buffer(Args& args, PJRT_Device** device = nullptr) {
  require_known(args.shape_element_type);
  const ExactLayout layout(args.shape_layout);
  const Placement placement(abi::kStructOf<Args>, args.memory, device);
  return forward(args);
}

PJRT_Error* create_for_transfers(PJRT_Client_CreateBuffersForAsyncHostToDevice_Args& args) {
  const ExactArray specs(args.shape_specs, args.num_shape_specs);
  for (const PJRT_ShapeSpec& spec :
       abi::copy_array(args.shape_specs, args.num_shape_specs, "shape_specs")) {
    require_known(spec.element_type);
  }
  const auto given = abi::list_of(args.device_layouts, args.num_device_layouts, "device_layouts");
  std::vector<PJRT_Buffer_MemoryLayout> copies(given.size());
  std::vector<PJRT_Buffer_MemoryLayout*> pointers(given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i] != nullptr) pointers[i] = &(copies[i] = exact_layout(*given[i]));
  }
  const Replacement layouts(args.device_layouts, given.empty() ? nullptr : pointers.data());
  const Placement placement(abi::kStructOf<std::decay_t<decltype(args)>>, args.memory);
  return forward(args);
}

PJRT_Error* execute(PJRT_LoadedExecutable_Execute_Args& args) {
  if (args.options == nullptr) return forward(args);
  abi::Scratch scratch;
  void* options = target().translate(Struct::ExecuteOptions, args.options, scratch);
  const Replacement replacement(args.options, static_cast<PJRT_ExecuteOptions*>(options));
  return forward(args);
}

PJRT_Error* optimized_program(PJRT_Executable_OptimizedProgram_Args& args) {
  require(args.program != nullptr, "program is null");
  PJRT_Program* hosts = args.program;
  const ExactArray program(args.program);
  PJRT_Error* error = forward(args);
  if (args.program != hosts) target().dialect(Struct::Program).read(args.program, hosts);
  return error;
}

// Up to 0.75/1 the array's elements had no size, and began with a task's id.
PJRT_Error* update_processes(PJRT_Client_UpdateGlobalProcessInfo_Args& args) {
  const size_t count = abi::list_of(args.process_infos, args.num_process_infos, "infos").size();
  if (count == 0 || target().is_newer_than_known()) return forward(args);
  const abi::ChangedStruct& changed = *abi::changes_of(Struct::ProcessInfo);
  const abi::Layout* from = abi::pinned_revision() ? changed.at(*abi::pinned_revision()) : nullptr;
  if (from == nullptr) {
    const size_t first_word = abi::struct_size_of(args.process_infos);
    const bool sized = first_word >= sizeof(PJRT_ProcessInfo) && first_word <= sizeof(abi::Scratch);
    from = sized ? &changed.layouts.back() : &changed.layouts.front();
  }
  const abi::Layout* to = changed.at(target().revision());
  if (to == nullptr) return forward(args);

  const bool sized = from == &changed.layouts.back();
  const size_t stride = sized ? abi::array_stride(args.process_infos, count, from->end) : from->end;
  const size_t words_each = to->end / sizeof(uint64_t);
  std::vector<uint64_t> words(count * words_each);
  for (size_t i = 0; i < count; ++i) {
    PJRT_ProcessInfo info{};
    abi::copy_to_newest(*from, reinterpret_cast<std::byte*>(args.process_infos) + i * stride,
                        &info);
    uint64_t* element = &words[i * words_each];
    if (to == &changed.layouts.back()) *element = to->struct_size;
    abi::copy_from_newest(*to, &info, element);
  }
  const Replacement infos(args.process_infos, reinterpret_cast<PJRT_ProcessInfo*>(words.data()));
  return forward(args);
}

void add_buffer_requests(abi::Handlers& handlers) {
  handlers.add<from_host>();
  handlers.add<create_for_transfers>();
  handlers.add([](PJRT_Client_CreateViewOfDeviceBuffer_Args& args) {
    require_known(args.element_type);
    const ExactLayout layout(args.layout);
    const Placement placement(Struct::Client_CreateViewOfDeviceBuffer_Args, args.memory,
                              &args.device);
    return forward(args);
  });
  handlers.add([](PJRT_Client_CreateUninitializedBuffer_Args& args) {
    return create_buffer(args, &args.device);
  });
  handlers.add([](PJRT_Client_CreateAliasBuffer_Args& args) { return create_buffer(args); });
  handlers.add([](PJRT_Client_CreateErrorBuffer_Args& args) {
    const ExactArray payload(args.payload, args.num_payload);
    return create_buffer(args);
  });
  handlers.add([](PJRT_Buffer_ToHostBuffer_Args& args) {
    const ExactLayout layout(args.host_layout);
    return forward(args);
  });
  handlers.add([](PJRT_Buffer_Bitcast_Args& args) {
    require_known(args.element_type);
    const ExactLayout layout(args.device_layout);
    return forward(args);
  });
  handlers.add([](PJRT_AsyncHostToDeviceTransferManager_TransferLiteral_Args& args) {
    const ExactLayout layout(args.shape_layout);
    return forward(args);
  });
  handlers.add([](PJRT_AsyncHostToDeviceTransferManager_AddMetadata_Args& args) {
    const ExactArray metadata(args.transfer_metadata, args.num_metadata);
    return forward(args);
  });
  handlers.add([](PJRT_TopologyDescription_MakeCanonicalShapeForMemorySpace_Args& args) {
    require_known(args.element_type);
    const ExactLayout layout(args.layout);
    return forward(args);
  });
}

}  // namespace

void add_requests(abi::Handlers& handlers) {
  add_buffer_requests(handlers);
  handlers.add([](PJRT_Client_Create_Args& args) {
    const ExactArray options(args.create_options, args.num_options);
    const Replacement try_get(args.kv_try_get_callback);
    const Replacement try_get_arg(args.kv_try_get_user_arg);
    supply_try_get(args);
    review_extensions();
    PJRT_Error* error = forward(args);
    if (error == nullptr) adopt_memories(args.client);
    return error;
  });
  handlers.add([](PJRT_Client_Destroy_Args& args) {
    forget_memories(args.client);
    return forward(args);
  });
  handlers.add([](PJRT_TopologyDescription_Create_Args& args) {
    const ExactArray options(args.create_options, args.num_options);
    return forward(args);
  });
  handlers.add([](PJRT_Device_PoisonExecution_Args& args) {
    const ExactArray payload(args.payload, args.num_payload);
    return forward(args);
  });
  handlers.add([](PJRT_Client_Compile_Args& args) {
    const ExactArray program(args.program);
    return forward(args);
  });
  handlers.add([](PJRT_Compile_Args& args) {
    const ExactArray program(args.program);
    return forward(args);
  });
  handlers.add([](PJRT_Executable_DeserializeAndLoad_Args& args) {
    const ExactArray options(args.load_options);
    const PJRT_LoadOptions* load = args.load_options;
    if (load && load->computation_origin_size == 0 && load->multi_slice_config == nullptr &&
        !target().dialect(Struct::Executable_DeserializeAndLoad_Args).is_newest()) {
      args.load_options = nullptr;  // They ask for nothing.
    }
    return forward(args);
  });
  handlers.add<execute>();
  handlers.add<optimized_program>();
  handlers.add<update_processes>();
}

}  // namespace nybble::bridge
