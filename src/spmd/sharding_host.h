// A host that takes part in partitioning: JAX, for inspect_array_sharding and custom_partitioning.
#pragma once

#include <string_view>
#include <vector>

#include "ir/sharding.h"

namespace nybble::spmd {

struct Shardings {
  std::vector<ir::Sharding> operands;
  std::vector<ir::Sharding> results;
};

// Keys come from the program. That of a stored program may have been made by another process.
class ShardingHost {
 public:
  virtual ~ShardingHost() = default;

  virtual bool knows(std::string_view key) const = 0;
  virtual void inspect(std::string_view key, const ir::Sharding& sharding) const = 0;
  // A body for each device's tiles. The host may change the shardings that it is offered.
  virtual ir::Region partition(std::string_view key, Shardings& shardings) const = 0;
};

}  // namespace nybble::spmd
