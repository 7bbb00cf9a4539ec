#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/devices.h"
#include "ir/sharding.h"

namespace nybble::ir {

// What the host said about one parameter or result of a program.
struct Port {
  bool donated = false;     // For parameters.
  std::string memory_kind;  // Empty for the default.
  std::optional<Sharding> sharding;
};

// Tuples are flattened: a port is one array.
struct Program {
  std::string name;
  Region main;
  std::vector<Port> parameters;
  std::vector<Port> results;
  // A partitioned `main` takes and gives the ports of this many devices, one after another.
  int64_t devices_per_run = 1;
};

}  // namespace nybble::ir
