#include <cstring>

#include "abi/errors.h"
#include "base/memory.h"
#include "base/os/pages.h"
#include "pjrt/arguments.h"
#include "pjrt/client.h"
#include "pjrt/functions.h"
#include "pjrt/unfinished_call.h"

// Marks a span of the host's own work for a profiler. Nothing here waits for one.
struct PJRT_AsyncTrackingEvent {};

namespace nybble::pjrt {
namespace {

// Devices share the machine's memory, so each reports the whole process's.
void memory_stats(PJRT_Device_MemoryStats_Args& args) {
  const MemoryUsage usage = memory_usage();
  const PJRT_Device_MemoryStats_Args stats{.struct_size = args.struct_size,
                                           .extension_start = args.extension_start,
                                           .device = args.device,
                                           .bytes_in_use = usage.bytes_in_use,
                                           .peak_bytes_in_use = usage.peak_bytes_in_use,
                                           .peak_bytes_in_use_is_set = true,
                                           .bytes_limit = os::physical_memory_bytes(),
                                           .bytes_limit_is_set = true};
  std::memcpy(&args, &stats, PJRT_Device_MemoryStats_Args_STRUCT_SIZE);
}

void poison_execution(PJRT_Device_PoisonExecution_Args& args) {
  abi::Payload payload;
  for (const PJRT_NamedValue& entry : abi::list_of(args.payload, args.num_payload, "payload")) {
    require(entry.type == PJRT_NamedValue_kString, "a payload must be a string");
    payload.emplace_back(abi::text_of(entry.name, entry.name_size, "a payload's name"),
                         abi::text_of(entry.string_value, entry.value_size, "a payload"));
  }
  const std::exception_ptr error = abi::to_exception(args.error_code, args.error_message,
                                                     args.error_message_size, std::move(payload));
  require(error != nullptr, "an execution cannot be poisoned with the code OK");
  args.poisoned = UnfinishedCall::poison(need(args.device, "device"), args.launch_id, error);
}

MemorySpace& need_space(PJRT_Memory* memory) { return need(space_of(memory), "memory"); }

void add_memory_functions(abi::Handlers& handlers) {
  handlers.add([](PJRT_Memory_Id_Args& args) {
    const MemorySpace& space = need_space(args.memory);
    args.id = space.device->id() * static_cast<int>(std::size(kMemoryKinds)) + space.kind;
  });
  handlers.add([](PJRT_Memory_Kind_Args& args) {
    lend(kMemoryKinds[need_space(args.memory).kind], args.kind, args.kind_size);
  });
  handlers.add([](PJRT_Memory_Kind_Id_Args& args) { args.kind_id = need_space(args.memory).kind; });
  handlers.add([](PJRT_Memory_DebugString_Args& args) {
    lend(need_space(args.memory).text, args.debug_string, args.debug_string_size);
  });
  handlers.add([](PJRT_Memory_ToString_Args& args) {
    lend(need_space(args.memory).text, args.to_string, args.to_string_size);
  });
  handlers.add([](PJRT_Memory_AddressableByDevices_Args& args) {
    args.devices = &need_space(args.memory).device;
    args.num_devices = 1;
  });
}

}  // namespace

void add_device_functions(abi::Handlers& handlers) {
  add_memory_functions(handlers);
  handlers.add([](PJRT_Device_GetDescription_Args& args) {
    args.device_description = need(args.device, "device").description;
  });
  handlers.add([](PJRT_Device_IsAddressable_Args& args) {
    args.is_addressable = need(args.device, "device").is_own();
  });
  handlers.add([](PJRT_Device_LocalHardwareId_Args& args) {
    args.local_hardware_id = need(args.device, "device").local_id;
  });
  handlers.add([](PJRT_Device_AddressableMemories_Args& args) {
    lend(need(args.device, "device").memories, args.memories, args.num_memories);
  });
  handlers.add([](PJRT_Device_DefaultMemory_Args& args) {
    args.memory = need(args.device, "device").memory();
  });
  handlers.add([](PJRT_Device_GetAttributes_Args& args) {
    args.attributes = nullptr;
    args.num_attributes = 0;
    args.device_attributes = nullptr;
    args.attributes_deleter = [](PJRT_Device_Attributes*) {};
  });
  handlers.add<memory_stats>();
  handlers.add<poison_execution>();
  handlers.add([](PJRT_Device_ClearMemoryStats_Args&) { reset_peak_memory_usage(); });
  handlers.add([](PJRT_Device_CreateAsyncTrackingEvent_Args& args) {
    args.event = new PJRT_AsyncTrackingEvent;
  });
  handlers.add([](PJRT_AsyncTrackingEvent_Destroy_Args& args) { delete args.event; });
}

}  // namespace nybble::pjrt
