// The ops by which a program meets other devices and its host.
#pragma once

#include "ir/graph.h"

namespace nybble::ir {

constexpr int64_t kMaxDevices = 4096;
constexpr int64_t kNoDevice = -1;

// The devices that run a program. They are numbered replica * partitions + partition.
struct Grid {
  int64_t replicas = 1;
  int64_t partitions = 1;
  // If they lie in several processes: that of each device, and the one to compile for.
  Dims processes;
  int64_t own_process = 0;

  int64_t size() const { return replicas * partitions; }
  bool spans_processes() const { return !processes.empty(); }
  bool is_own(int64_t device) const {
    return !spans_processes() || processes[device] == own_process;
  }
  bool operator==(const Grid&) const = default;
  void validate() const;
};

// Op::DeviceId: the device's number, as an I32 scalar.
struct DeviceIdAttrs {
  std::string describe() const { return ""; }
  void verify(const Node& node) const;
};

// Op::Collective, from which every collective is built: result k on device d is the operand of
// device sources[d][k], or zeros for kNoDevice. Within a process, no data is copied.
struct ExchangeAttrs {
  std::vector<Dims> sources;
  Dims shares;  // If there are several operands: the one that each device is sent.

  std::string describe() const;
  void verify(const Node& node) const;
  bool has_effects() const { return true; }
};

// Op::Collective, in one process's share of a program. It does not wait, and has no result.
// A process is addressed by its first device.
struct SendAttrs {
  int64_t channel;
  Dims operands;  // Operand operands[k] goes to device targets[k].
  Dims targets;

  std::string describe() const;
  void verify(const Node& node) const;
  bool has_effects() const { return true; }
};

// The other end: result k is the next array that device sources[k] has sent on the channel.
struct ReceiveAttrs {
  int64_t channel;
  Dims sources;

  std::string describe() const;
  void verify(const Node& node) const;
  bool has_effects() const { return true; }
};

// Op::HostTransfer: sends its operands, or receives its results.
struct TransferAttrs {
  enum class Route : uint8_t { Channel, Feed, Peer };

  Route route;
  int64_t channel = 0;
  Dims peers;             // For Route::Peer: each device's other end, or kNoDevice.
  int64_t partition = 0;  // In a program over whole arrays: the one whose host is meant.

  std::string describe() const;
  void verify(const Node& node) const;
  bool has_effects() const { return true; }
};

// Op::PerDevice: runs a body on each partition of this process, side by side. Operands and results
// are those of the first, then those of the second, and so on. Before the program is partitioned,
// they are those of any one.
struct PerDeviceAttrs {
  Region body;
  int64_t partitions = 1;

  std::string describe() const;
  void verify(const Node& node) const;
  bool has_effects() const { return body->has_effects; }
  uint64_t hash() const { return body->nodes.size(); }
  bool operator==(const PerDeviceAttrs&) const = default;
};

}  // namespace nybble::ir
