#include "bridge/memories.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>
#include <shared_mutex>
#include <unordered_map>

#include "abi/memory_handle.h"
#include "abi/values.h"

namespace nybble::bridge {
namespace {

constexpr std::string_view kOnlyKind = "device";

struct StandIn : abi::MemoryHandle {
  PJRT_Memory* real = nullptr;  // Null if the target has no memories: then it is the device's own.
  PJRT_Device* device = nullptr;
  int id = 0;
  std::string text;
};

struct ClientMemories {
  std::deque<StandIn> owned;
  std::vector<PJRT_Memory*> all;
  std::map<PJRT_Device*, std::vector<PJRT_Memory*>> by_device;
};

enum class Mode { Real, Wrapped, Invented };

struct Registry {
  std::atomic<Mode> mode = Mode::Real;
  std::shared_mutex mutex;
  std::map<PJRT_Client*, ClientMemories> clients;
  // By the target's memory or, for an invented one, by its device.
  std::unordered_map<const void*, StandIn*> stand_ins;
};

Registry& registry() {
  static auto* const kRegistry = new Registry;
  return *kRegistry;
}

Mode mode() { return registry().mode.load(std::memory_order_relaxed); }

StandIn& stand_in(PJRT_Memory* memory) {
  require(memory != nullptr, "memory is null");
  return *static_cast<StandIn*>(memory);
}

PJRT_Memory* stand_in_for(const void* key) {
  const std::shared_lock lock(registry().mutex);
  const auto found = registry().stand_ins.find(key);
  require(found != registry().stand_ins.end(), "the memory is not one that the client addresses");
  return found->second;
}

// A target that cannot say where a buffer lives has one place for it on each device.
bool has_memories(PJRT_Client* client, std::span<PJRT_Device* const> devices) {
  auto listed = abi::sized(PJRT_Client_AddressableMemories_Args{.client = client});
  if (!target().has(Struct::Buffer_Memory_Args) || !try_forward(listed)) return false;
  if (devices.empty()) return true;
  auto preferred = abi::sized(PJRT_Device_DefaultMemory_Args{.device = devices[0]});
  return listed.num_addressable_memories > 0 && try_forward(preferred) && preferred.memory;
}

void invent(std::span<PJRT_Device* const> devices, ClientMemories& memories) {
  for (PJRT_Device* device : devices) {
    StandIn& memory = memories.owned.emplace_back();
    const auto description = ask(PJRT_Device_GetDescription_Args{.device = device});
    memory.device = device;
    memory.id =
        ask(PJRT_DeviceDescription_Id_Args{.device_description = description.device_description})
            .id;
    memory.text = fmt::format("Memory(device={})", memory.id);
    memories.by_device[device] = {&memory};
  }
}

void wrap(PJRT_Client* client, std::span<PJRT_Device* const> devices, ClientMemories& memories) {
  std::map<PJRT_Memory*, StandIn*> wrappers;
  const auto listed = ask(PJRT_Client_AddressableMemories_Args{.client = client});
  for (PJRT_Memory* real :
       std::span(listed.addressable_memories, listed.num_addressable_memories)) {
    (wrappers[real] = &memories.owned.emplace_back())->real = real;
  }
  for (PJRT_Device* device : devices) {
    const auto own = ask(PJRT_Device_AddressableMemories_Args{.device = device});
    for (PJRT_Memory* real : std::span(own.memories, own.num_memories)) {
      if (wrappers.contains(real)) memories.by_device[device].push_back(wrappers[real]);
    }
  }
}

// For a target that can name only a device.
PJRT_Device* device_with_default(PJRT_Memory* memory, Struct function) {
  if (mode() == Mode::Invented) return stand_in(memory).device;
  PJRT_Memory* real = mode() == Mode::Real ? memory : stand_in(memory).real;
  const auto users = ask(PJRT_Memory_AddressableByDevices_Args{.memory = real});
  for (PJRT_Device* device : std::span(users.devices, users.num_devices)) {
    if (ask(PJRT_Device_DefaultMemory_Args{.device = device}).memory == real) return device;
  }
  unimplemented("in the plugin's PJRT 0.{}, {} reaches only a device's default memory",
                target().minor(), abi::info(function).name);
}

// A question about one memory. `answer` serves an invented one.
template <class Args, class Answer>
PJRT_Error* describe(Args& args, const Answer& answer) {
  if (mode() == Mode::Real) return forward(args);
  if (mode() == Mode::Invented) {
    answer(stand_in(args.memory));
    return nullptr;
  }
  const Replacement real(args.memory, stand_in(args.memory).real);
  return forward(args);
}

// A call whose result is a memory.
template <class Args, class DeviceOf>
PJRT_Error* find_memory(Args& args, const DeviceOf& device_of) {
  if (mode() == Mode::Invented) {
    args.memory = stand_in_for(device_of());
    return nullptr;
  }
  PJRT_Error* error = forward(args);
  if (error == nullptr && mode() == Mode::Wrapped) args.memory = stand_in_for(args.memory);
  return error;
}

// The ids that came with 0.48 need only tell kinds apart.
PJRT_Error* kind_id(PJRT_Memory_Kind_Id_Args& args) {
  if (mode() == Mode::Invented || target().has(Struct::Memory_Kind_Id_Args)) {
    return describe(args, [&](const StandIn&) { args.kind_id = 0; });
  }
  const auto kind = ask(PJRT_Memory_Kind_Args{
      .memory = mode() == Mode::Real ? args.memory : stand_in(args.memory).real});
  args.kind_id = static_cast<int>(std::hash<std::string_view>()({kind.kind, kind.kind_size}) >> 33);
  return nullptr;
}

PJRT_Error* copy_to_memory(PJRT_Buffer_CopyToMemory_Args& args) {
  constexpr Struct kFunction = Struct::Buffer_CopyToMemory_Args;
  if (mode() != Mode::Invented && target().has(kFunction)) {
    const Placement placement(kFunction, args.dst_memory);
    return forward(args);
  }
  args.dst_buffer =
      ask(PJRT_Buffer_CopyToDevice_Args{
              .buffer = args.buffer, .dst_device = device_with_default(args.dst_memory, kFunction)})
          .dst_buffer;
  return nullptr;
}

void add_descriptions(abi::Handlers& handlers) {
  handlers.add([](PJRT_Memory_Id_Args& args) {
    return describe(args, [&](const StandIn& memory) { args.id = memory.id; });
  });
  handlers.add([](PJRT_Memory_Kind_Args& args) {
    return describe(args, [&](const StandIn&) { abi::lend(kOnlyKind, args.kind, args.kind_size); });
  });
  handlers.add([](PJRT_Memory_DebugString_Args& args) {
    return describe(args, [&](const StandIn& memory) {
      abi::lend(memory.text, args.debug_string, args.debug_string_size);
    });
  });
  handlers.add([](PJRT_Memory_ToString_Args& args) {
    return describe(args, [&](const StandIn& memory) {
      abi::lend(memory.text, args.to_string, args.to_string_size);
    });
  });
  handlers.add([](PJRT_Memory_AddressableByDevices_Args& args) {
    return describe(args, [&](const StandIn& memory) {
      args.devices = &memory.device;
      args.num_devices = 1;
    });
  });
  handlers.add<kind_id>();
}

}  // namespace

void adopt_memories(PJRT_Client* client) {
  const auto listed = ask(PJRT_Client_AddressableDevices_Args{.client = client});
  const std::span devices(listed.addressable_devices, listed.num_addressable_devices);
  ClientMemories memories;
  if (!has_memories(client, devices)) {
    registry().mode = Mode::Invented;
    invent(devices, memories);
  } else if (target().lacks_presented(abi::kFirstVersionWithMemoryVtable)) {
    registry().mode = Mode::Wrapped;
    wrap(client, devices, memories);
  }
  const std::lock_guard lock(registry().mutex);
  for (StandIn& memory : memories.owned) {
    memories.all.push_back(&memory);
    registry().stand_ins[memory.real ? static_cast<void*>(memory.real) : memory.device] = &memory;
  }
  registry().clients[client] = std::move(memories);
}

void forget_memories(PJRT_Client* client) {
  const std::lock_guard lock(registry().mutex);
  const std::vector<PJRT_Memory*>& own = registry().clients[client].all;
  std::erase_if(registry().stand_ins,
                [&](const auto& entry) { return std::ranges::count(own, entry.second) > 0; });
  registry().clients.erase(client);
}

Placement::Placement(Struct function, PJRT_Memory*& memory, PJRT_Device** device)
    : memory_(memory) {
  if (memory == nullptr) return;
  const auto absent = target().dialect(function).absent_fields();
  if (mode() != Mode::Invented && std::ranges::count(absent, "memory", &abi::Field::name) == 0) {
    if (mode() == Mode::Wrapped) memory = stand_in(memory).real;
    return;
  }
  if (device == nullptr) {
    unimplemented("{} needs a memory space, and the plugin has none", abi::info(function).name);
  }
  device_.emplace(*device, device_with_default(memory, function));
  memory = nullptr;
}

void add_memory_functions(abi::Handlers& handlers) {
  add_descriptions(handlers);
  handlers.add([](PJRT_Client_AddressableMemories_Args& args) -> PJRT_Error* {
    if (mode() == Mode::Real) return forward(args);
    const std::shared_lock lock(registry().mutex);
    const std::vector<PJRT_Memory*>& all = registry().clients.at(args.client).all;
    args.addressable_memories = all.data();
    args.num_addressable_memories = all.size();
    return nullptr;
  });
  handlers.add([](PJRT_Device_AddressableMemories_Args& args) -> PJRT_Error* {
    if (mode() == Mode::Real) return forward(args);
    args.memories = nullptr;
    args.num_memories = 0;
    const std::shared_lock lock(registry().mutex);
    for (const auto& [client, memories] : registry().clients) {
      const auto found = memories.by_device.find(args.device);
      if (found == memories.by_device.end()) continue;
      args.memories = found->second.data();
      args.num_memories = found->second.size();
    }
    return nullptr;
  });
  handlers.add([](PJRT_Device_DefaultMemory_Args& args) {
    return find_memory(args, [&] { return args.device; });
  });
  handlers.add([](PJRT_Buffer_Memory_Args& args) {
    return find_memory(args,
                       [&] { return ask(PJRT_Buffer_Device_Args{.buffer = args.buffer}).device; });
  });
  handlers.add([](PJRT_Executable_OutputMemoryKinds_Args& args) {
    if (mode() == Mode::Invented) unimplemented("the plugin has no kinds of memory");
    return forward(args);
  });
  handlers.add<copy_to_memory>();
}

}  // namespace nybble::bridge
