#include "pjrt/client.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/os/cpu_count.h"
#include "pjrt/arguments.h"
#include "pjrt/functions.h"

namespace {

// Products that are cut much finer than there are cores only repeat their packing.
int pool_threads(const nybble::Settings& settings) {
  constexpr int kMostThreadsPerCore = 4;
  return std::min(settings.thread_count(), kMostThreadsPerCore * nybble::usable_cpus());
}

}  // namespace

PJRT_Client::PJRT_Client(const nybble::Settings& settings, std::unique_ptr<nybble::pjrt::Peers> job)
    : peers(std::move(job)),
      topology(settings, peers ? peers->device_counts() : nybble::Dims{settings.devices},
               peers ? peers->own_process() : 0),
      pool(std::make_shared<nybble::ThreadPool>(pool_threads(settings))) {
  if (settings.guard_pages != nybble::GuardSide::None) nybble::guard_arrays(settings.guard_pages);
  for (PJRT_DeviceDescription* description : topology.device_handles) {
    PJRT_Device* device = &owned_devices_.emplace_back(PJRT_Device{this, description});
    devices.push_back(device);
    if (description->process != topology.own_process) continue;
    device->local_id = static_cast<int>(own_devices.size());
    own_devices.push_back(device);
    for (int kind = 0; kind < std::ssize(nybble::pjrt::kMemoryKinds); ++kind) {
      memories.push_back(&owned_memories_.emplace_back(device, kind));
      device->memories.push_back(memories.back());
    }
  }
}

PJRT_Device* PJRT_Client::device(int64_t id) const {
  nybble::require(id >= 0 && id < std::ssize(devices),
                  "there is no device {}: the client has {} (NYBBLE_DEVICES sets the number)", id,
                  devices.size());
  return devices[id];
}

namespace nybble::pjrt {
namespace {

void create(PJRT_Client_Create_Args& args) {
  const Settings settings = read_settings(args.create_options, args.num_options);
  const int64_t callback =
      integer_option(abi::copy_array(args.create_options, args.num_options, "create_options"),
                     "sharding_callback")
          .value_or(0);
  args.client = new PJRT_Client(settings, Peers::join(args, settings));
  args.client->topology.sharding_callback = std::bit_cast<ShardingCallback>(callback);
}

void look_up_own_device(PJRT_Client_LookupAddressableDevice_Args& args) {
  const PJRT_Client& client = need(args.client, "client");
  require(args.local_hardware_id >= 0 && args.local_hardware_id < std::ssize(client.own_devices),
          "there is no device {}: this process has {} (NYBBLE_DEVICES sets the number)",
          args.local_hardware_id, client.own_devices.size());
  args.addressable_device = client.own_devices[args.local_hardware_id];
}

void default_assignment(PJRT_Client_DefaultDeviceAssignment_Args& args) {
  require(args.num_replicas > 0 && args.num_partitions > 0,
          "cannot assign devices to {} replicas of {} partitions", args.num_replicas,
          args.num_partitions);
  const int64_t count = int64_t{args.num_replicas} * args.num_partitions;
  need(args.client, "client").device(count - 1);
  const auto ids =
      abi::list_of(args.default_assignment, args.default_assignment_size, "default_assignment");
  require(std::ssize(ids) >= count, "the assignment has room for {} devices, but needs {}",
          ids.size(), count);
  std::iota(ids.begin(), ids.begin() + count, 0);
}

}  // namespace

MemorySpace::MemorySpace(PJRT_Device* device, int kind)
    : device(device),
      kind(kind),
      text(fmt::format("NybbleMemory(device={}, kind={})", device->id(), kMemoryKinds[kind])) {}

MemorySpace* destination(PJRT_Client* client, PJRT_Memory* memory, PJRT_Device* device) {
  require(memory != nullptr || device != nullptr, "neither a memory nor a device was given");
  MemorySpace* space = memory != nullptr ? space_of(memory) : device->memory();
  require(space->device->client == client, "{} belongs to another client", space->text);
  return space;
}

void add_client_functions(abi::Handlers& handlers) {
  handlers.add<create>();
  handlers.add([](PJRT_Client_Destroy_Args& args) { delete args.client; });
  handlers.add([](PJRT_Client_PlatformName_Args& args) {
    lend(need(args.client, "client").settings().platform, args.platform_name,
         args.platform_name_size);
  });
  handlers.add([](PJRT_Client_PlatformVersion_Args& args) {
    lend(need(args.client, "client").topology.platform_version, args.platform_version,
         args.platform_version_size);
  });
  handlers.add([](PJRT_Client_ProcessIndex_Args& args) {
    args.process_index = static_cast<int>(need(args.client, "client").topology.own_process);
  });
  handlers.add([](PJRT_Client_TopologyDescription_Args& args) {
    args.topology = &need(args.client, "client").topology;
  });
  handlers.add([](PJRT_Client_Devices_Args& args) {
    lend(need(args.client, "client").devices, args.devices, args.num_devices);
  });
  handlers.add([](PJRT_Client_AddressableDevices_Args& args) {
    lend(need(args.client, "client").own_devices, args.addressable_devices,
         args.num_addressable_devices);
  });
  handlers.add([](PJRT_Client_AddressableMemories_Args& args) {
    lend(need(args.client, "client").memories, args.addressable_memories,
         args.num_addressable_memories);
  });
  handlers.add([](PJRT_Client_LookupDevice_Args& args) {
    args.device = need(args.client, "client").device(args.id);
  });
  handlers.add<look_up_own_device>();
  handlers.add<default_assignment>();

  // Devices already reach all of the host's memory, and processes watch each other.
  handlers.add([](PJRT_Client_DmaMap_Args&) {});
  handlers.add([](PJRT_Client_DmaUnmap_Args&) {});
  handlers.add([](PJRT_Client_UpdateGlobalProcessInfo_Args&) {});
}

}  // namespace nybble::pjrt
