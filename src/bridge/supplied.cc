#include <algorithm>
#include <map>
#include <mutex>

#include "abi/values.h"
#include "bridge/parts.h"
#include "bridge/target.h"

namespace nybble::bridge {
namespace {

// Told nothing, a host writes a StableHLO that is recent in its own day. A target that says
// nothing therefore reads what the hosts of its day wrote.
struct Era {
  int first_minor;
  abi::StableHloVersion written;
};
constexpr Era kEras[] = {{112, {1, 13, 7}},
                         {70, {1, 9, 6}},
                         {55, {1, 3, 0}},
                         {54, {0, 19, 0}},
                         {0, abi::kOldestStableHlo}};

std::vector<PJRT_NamedValue> attributes_for(bool host_clamps) {
  auto own = abi::sized(PJRT_Plugin_Attributes_Args{});
  std::vector<PJRT_NamedValue> list;
  if (try_forward(own)) list = abi::copy_array(own.attributes, own.num_attributes, "attributes");

  const auto find_or_add = [&](std::string_view name, const abi::StableHloVersion& version) {
    const auto found = std::ranges::find(list, name, abi::name_of);
    return found != list.end() ? &*found : &list.emplace_back(abi::named_list(name, version));
  };
  const Era* era = std::ranges::find_if(
      kEras, [](const Era& era) { return era.first_minor <= target().minor(); });
  find_or_add(abi::kMinimumStableHlo, abi::kOldestStableHlo);
  PJRT_NamedValue& current = *find_or_add(abi::kCurrentStableHlo, era->written);
  if (!host_clamps && current.type == PJRT_NamedValue_kInt64List &&
      std::ranges::lexicographical_compare(
          abi::kStableHloOfOldHosts, std::span(current.int64_array_value, current.value_size))) {
    current = abi::named_list(abi::kCurrentStableHlo, abi::kStableHloOfOldHosts);
  }
  return list;
}

template <bool HostClamps>
const std::vector<PJRT_NamedValue>& lasting_attributes() {
  static const auto* const kList = new std::vector(attributes_for(HostClamps));
  return *kList;
}

void plugin_attributes(PJRT_Plugin_Attributes_Args& args) {
  review_extensions();
  const auto& list = abi::host_is_older_than(abi::kFirstHostThatClampsStableHlo)
                         ? lasting_attributes<false>()
                         : lasting_attributes<true>();
  args.attributes = list.data();
  args.num_attributes = list.size();
}

template <class Args>
void attributes_or_none(Args& args) {
  if (try_forward(args)) return;
  args.attributes = nullptr;
  args.num_attributes = 0;
}

void device_attributes(PJRT_Device_GetAttributes_Args& args) {
  if (try_forward(args)) return;
  auto described = abi::sized(PJRT_DeviceDescription_Attributes_Args{
      .device_description =
          ask(PJRT_Device_GetDescription_Args{.device = args.device}).device_description});
  attributes_or_none(described);
  args.attributes = described.attributes;
  args.num_attributes = described.num_attributes;
  args.device_attributes = nullptr;
  args.attributes_deleter = [](PJRT_Device_Attributes*) {};
}

// No bytes is how PJRT says that the assignment is not known.
void device_assignment(PJRT_LoadedExecutable_GetDeviceAssignment_Args& args) {
  if (try_forward(args)) return;
  args.serialized_bytes = "";
  args.serialized_bytes_size = 0;
  args.serialized_device_assignment = nullptr;
  args.serialized_device_assignment_deleter = [](PJRT_DeviceAssignmentSerialized*) {};
}

// Addressable devices are listed by replica and then by partition.
void logical_ids(PJRT_LoadedExecutable_AddressableDeviceLogicalIds_Args& args) {
  if (try_forward(args)) return;
  const size_t count =
      ask(PJRT_LoadedExecutable_AddressableDevices_Args{.executable = args.executable})
          .num_addressable_devices;
  size_t partitions = 1;
  if (count > 1) {
    PJRT_Executable* executable =
        ask(PJRT_LoadedExecutable_GetExecutable_Args{.loaded_executable = args.executable})
            .executable;
    partitions = ask(PJRT_Executable_NumPartitions_Args{.executable = executable}).num_partitions;
    const size_t replicas =
        ask(PJRT_Executable_NumReplicas_Args{.executable = executable}).num_replicas;
    ask(PJRT_Executable_Destroy_Args{.executable = executable});
    if (replicas * partitions != count) {
      unimplemented("the plugin does not say which of a program's devices are this process's");
    }
  }
  static std::mutex mutex;
  static auto& lasting =
      *new std::map<std::pair<size_t, size_t>, std::vector<PJRT_LogicalDeviceIds>>;
  const std::lock_guard lock(mutex);
  std::vector<PJRT_LogicalDeviceIds>& ids = lasting[{count, partitions}];
  for (size_t i = ids.size(); i < count; ++i) {
    ids.push_back({static_cast<int>(i / partitions), static_cast<int>(i % partitions)});
  }
  args.addressable_device_logical_ids = ids.data();
  args.num_addressable_device_logical_ids = ids.size();
}

// Up to 0.20/0 this took three calls.
PJRT_Error* serialize_in_steps(PJRT_Executable_Serialize_Args& args) {
  if (PJRT_Error* error = forward(args)) return error;
  const auto data =
      ask(PJRT_SerializedExecutable_Data_Args{.serialized_executable = args.serialized_executable});
  args.serialized_bytes = data.data;
  args.serialized_bytes_size = data.data_size;
  args.serialized_executable_deleter = [](PJRT_SerializedExecutable* handle) {
    auto destroy =
        abi::sized(PJRT_SerializedExecutable_Destroy_Args{.serialized_executable = handle});
    PJRT_Error* error = target().call(Struct::SerializedExecutable_Destroy_Args, &destroy);
    if (error != nullptr) target().take(error);
  };
  return nullptr;
}

}  // namespace

void add_supplied_answers(abi::Handlers& handlers) {
  handlers.add([](PJRT_Plugin_Initialize_Args& args) { try_forward(args); });
  handlers.add<plugin_attributes>();
  handlers.add<attributes_or_none<PJRT_DeviceDescription_Attributes_Args>>();
  handlers.add<attributes_or_none<PJRT_TopologyDescription_Attributes_Args>>();
  handlers.add<device_attributes>();
  handlers.add<device_assignment>();
  handlers.add<logical_ids>();
  if (target().has(Struct::SerializedExecutable_Data_Args)) handlers.add<serialize_in_steps>();
  // A host takes "on the CPU" as leave to read a buffer in place, which needs a reference to it.
  if (!target().has(Struct::Buffer_IncreaseExternalReferenceCount_Args)) {
    handlers.add([](PJRT_Buffer_IsOnCpu_Args& args) { args.is_on_cpu = false; });
  }
}

}  // namespace nybble::bridge
