// What a host does with any plugin.
#include <algorithm>

#include "base/error.h"
#include "base/join.h"
#include "probe/conventions.h"

namespace nybble::probe {
namespace {

constexpr float kValues[] = {1, 2, 3, 4};
constexpr float kSquares[] = {1, 4, 9, 16};
constexpr std::string_view kSquare = R"(
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = stablehlo.multiply %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
})";

// Makes calls whose failures add up rather than end the scenario.
class Tally {
 public:
  explicit Tally(Host& host) : host_(host) {}

  template <class Args>
  Args operator()(Args args) {
    constexpr abi::Struct kFunction = abi::kStructOf<Args>;
    if (!host_.expects(kFunction)) return args;
    try {
      return host_.call(args);
    } catch (const Error& error) {
      failures_.emplace_back(error.what());
      return args;
    }
  }

  void require_none() const { require(failures_.empty(), "{}", joined(failures_, "; ")); }

 private:
  Host& host_;
  std::vector<std::string> failures_;
};

void ask_device(Tally& call, PJRT_Client* client, PJRT_Device* device) {
  call(PJRT_Device_IsAddressable_Args{.device = device});
  call(PJRT_Device_LocalHardwareId_Args{.device = device});
  call(PJRT_Device_GetAttributes_Args{.device = device});
  call(PJRT_Device_AddressableMemories_Args{.device = device});
  if (PJRT_Memory* memory = call(PJRT_Device_DefaultMemory_Args{.device = device}).memory) {
    call(PJRT_Memory_Kind_Args{.memory = memory});
    call(PJRT_Memory_AddressableByDevices_Args{.memory = memory});
  }
  auto* description = call(PJRT_Device_GetDescription_Args{.device = device}).device_description;
  if (description == nullptr) return;
  const int id = call(PJRT_DeviceDescription_Id_Args{.device_description = description}).id;
  call(PJRT_Client_LookupDevice_Args{.client = client, .id = id});
  call(PJRT_DeviceDescription_ProcessIndex_Args{.device_description = description});
  call(PJRT_DeviceDescription_Attributes_Args{.device_description = description});
  call(PJRT_DeviceDescription_Kind_Args{.device_description = description});
  call(PJRT_DeviceDescription_DebugString_Args{.device_description = description});
  call(PJRT_DeviceDescription_ToString_Args{.device_description = description});
}

// A plugin need not have a topology, but one that it offers must answer.
void ask_topology(Tally& call, Host& host) {
  PJRT_Client_TopologyDescription_Args offered{.client = host.client()};
  if (!host.can_call(abi::Struct::Client_TopologyDescription_Args) || host.try_call(offered))
    return;
  call(PJRT_TopologyDescription_PlatformName_Args{.topology = offered.topology});
  call(PJRT_TopologyDescription_PlatformVersion_Args{.topology = offered.topology});
  call(PJRT_TopologyDescription_Attributes_Args{.topology = offered.topology});
}

void ask_buffer(Tally& call, PJRT_Buffer* buffer) {
  call(PJRT_Buffer_ElementType_Args{.buffer = buffer});
  call(PJRT_Buffer_Dimensions_Args{.buffer = buffer});
  call(PJRT_Buffer_Device_Args{.buffer = buffer});
  call(PJRT_Buffer_Memory_Args{.buffer = buffer});
  call(PJRT_Buffer_OnDeviceSizeInBytes_Args{.buffer = buffer});
  if (PJRT_Event* event = call(PJRT_Buffer_ReadyEvent_Args{.buffer = buffer}).event) {
    call(PJRT_Event_IsReady_Args{.event = event});
    call(PJRT_Event_OnReady_Args{.event = event, .callback = [](PJRT_Error*, void*) {}});
    call(PJRT_Event_Destroy_Args{.event = event});
  }
  if (call(PJRT_Buffer_IsOnCpu_Args{.buffer = buffer}).is_on_cpu) {
    call(PJRT_Buffer_IncreaseExternalReferenceCount_Args{.buffer = buffer});
    call(PJRT_Buffer_OpaqueDeviceMemoryDataPointer_Args{.buffer = buffer});
    call(PJRT_Buffer_DecreaseExternalReferenceCount_Args{.buffer = buffer});
  }
  call(PJRT_Buffer_Delete_Args{.buffer = buffer});
  call(PJRT_Buffer_IsDeleted_Args{.buffer = buffer});
  call(PJRT_Buffer_Destroy_Args{.buffer = buffer});
}

void ask_executable(Tally& call, PJRT_LoadedExecutable* loaded) {
  call(PJRT_LoadedExecutable_AddressableDevices_Args{.executable = loaded});
  call(PJRT_LoadedExecutable_AddressableDeviceLogicalIds_Args{.executable = loaded});
  call(PJRT_LoadedExecutable_GetDeviceAssignment_Args{.executable = loaded});
  if (PJRT_Executable* executable =
          call(PJRT_LoadedExecutable_GetExecutable_Args{.loaded_executable = loaded}).executable) {
    call(PJRT_Executable_Name_Args{.executable = executable});
    call(PJRT_Executable_NumReplicas_Args{.executable = executable});
    call(PJRT_Executable_NumOutputs_Args{.executable = executable});
    call(PJRT_Executable_Destroy_Args{.executable = executable});
  }
  call(PJRT_LoadedExecutable_Destroy_Args{.executable = loaded});
}

}  // namespace

void run_program(Host& host) {
  PJRT_Buffer* argument = host.put(kValues, PJRT_Buffer_Type_F32, {4}, {sizeof(float)});
  const std::vector<PJRT_Buffer*> results = host.execute(host.compile(kSquare), {argument});
  require(results.size() == 1, "a program with one result gave {}", results.size());
  const Bytes squares = host.get(results[0]);
  require(std::ranges::equal(std::as_bytes(std::span(squares)), std::as_bytes(std::span(kSquares))),
          "a program that squares its argument gave other values");
}

void call_essential_functions(Host& host) {
  Tally call(host);
  PJRT_Client* client = host.client();
  call(PJRT_Plugin_Attributes_Args{});
  call(PJRT_Client_PlatformName_Args{.client = client});
  call(PJRT_Client_PlatformVersion_Args{.client = client});
  call(PJRT_Client_ProcessIndex_Args{.client = client});
  call(PJRT_Client_Devices_Args{.client = client});
  call(PJRT_Client_AddressableMemories_Args{.client = client});
  ask_device(call, client, host.device());
  ask_topology(call, host);
  ask_buffer(call, host.put(kValues, PJRT_Buffer_Type_F32, {4}, {sizeof(float)}));
  ask_executable(call, host.compile(kSquare));
  call.require_none();
}

}  // namespace nybble::probe
