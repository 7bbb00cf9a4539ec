// A client, its devices and their memories. Every device is a view of the whole machine that
// its process runs on.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "abi/memory_handle.h"
#include "base/thread_pool.h"
#include "pjrt/peers.h"
#include "pjrt/topology.h"

namespace nybble::pjrt {

struct MemorySpace : abi::MemoryHandle {
  MemorySpace(PJRT_Device* device, int kind);

  PJRT_Device* device;
  int kind;  // Indexes kMemoryKinds.
  std::string text;
};

inline MemorySpace* space_of(PJRT_Memory* memory) { return static_cast<MemorySpace*>(memory); }

// Where a new buffer goes: `memory`, or else the default memory of `device`.
MemorySpace* destination(PJRT_Client* client, PJRT_Memory* memory, PJRT_Device* device = nullptr);

}  // namespace nybble::pjrt

struct PJRT_Device {
  int id() const { return description->id; }
  bool is_own() const { return local_id >= 0; }
  // Fails for a device of another process.
  nybble::pjrt::MemorySpace* memory(int kind = 0) const {
    nybble::require(is_own(), "{} is in another process", description->text);
    return nybble::pjrt::space_of(memories[kind]);
  }

  PJRT_Client* client;
  PJRT_DeviceDescription* description;
  int local_id = -1;                   // Its position among those of this process.
  std::vector<PJRT_Memory*> memories;  // By kind.
};

struct PJRT_Client {
  explicit PJRT_Client(const nybble::Settings& settings,
                       std::unique_ptr<nybble::pjrt::Peers> job = nullptr);

  const nybble::Settings& settings() const { return topology.settings; }
  // Fails if there is none.
  PJRT_Device* device(int64_t id) const;

  std::unique_ptr<nybble::pjrt::Peers> peers;  // Null if the process is alone.
  PJRT_TopologyDescription topology;
  // Work that waits for an event shares it, and so may outlive the client.
  std::shared_ptr<nybble::ThreadPool> pool;
  std::vector<PJRT_Device*> devices;
  std::vector<PJRT_Device*> own_devices;
  std::vector<PJRT_Memory*> memories;

 private:
  std::deque<PJRT_Device> owned_devices_;
  std::deque<nybble::pjrt::MemorySpace> owned_memories_;
};
