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

  int64_t size() const { return replicas * partitions; }
  void validate() const;
};

// Op::DeviceId: the device's number, as an I32 scalar.
struct DeviceIdAttrs {
  std::string describe() const { return ""; }
  void verify(const Node& node) const;
};

// Op::Collective, from which every collective is built: result k on device d is the operand of
// device sources[d][k], or zeros for kNoDevice. No data is copied.
struct ExchangeAttrs {
  std::vector<Dims> sources;

  std::string describe() const;
  void verify(const Node& node) const;
  bool has_effects() const { return true; }
};

// Op::HostTransfer: sends its operands, or receives its results.
struct TransferAttrs {
  enum class Route : uint8_t { Channel, Feed, Peer };

  Route route;
  int64_t channel = 0;
  Dims peers;  // For Route::Peer: each device's other end, or kNoDevice.

  std::string describe() const;
  void verify(const Node& node) const;
  bool has_effects() const { return true; }
};

// Op::PerDevice: runs a body on each partition, side by side. Operands and results are those of
// partition 0, then those of partition 1, and so on. Before the program is partitioned, they are
// those of any one.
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
