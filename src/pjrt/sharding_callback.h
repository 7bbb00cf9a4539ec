// The create option `sharding_callback`, by which nybble/sharding_callback.py takes part in
// partitioning. PJRT's own extension for this speaks HLO.
//
// A request is lines of text: a verb, a key, and shardings in XLA's syntax, those of operands
// first. An answer starts with the line `ok`, or else is a message.
//
//   knows      The rest of the answer is `yes` or `no`.
//   inspect    Nothing more.
//   partition  As many lines of shardings again, and then an MLIR module for each device's tiles.
#pragma once

#include "ir/devices.h"
#include "pjrt/topology.h"
#include "spmd/sharding_host.h"

namespace nybble::pjrt {

class CallbackHost final : public spmd::ShardingHost {
 public:
  // Without a callback, it knows no key.
  CallbackHost(ShardingCallback callback, const ir::Grid& grid)
      : callback_(callback), grid_(grid) {}

  bool knows(std::string_view key) const override;
  void inspect(std::string_view key, const ir::Sharding& sharding) const override;
  ir::Region partition(std::string_view key, spmd::Shardings& shardings) const override;

 private:
  std::string ask(const std::string& request) const;

  ShardingCallback callback_;
  const ir::Grid& grid_;
};

}  // namespace nybble::pjrt
