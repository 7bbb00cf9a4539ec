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
  // The cut along each axis of the program's meshes. A host can name shardings made of these.
  std::vector<Split> mesh_axes;
  // A partitioned `main` takes and gives the ports of this many devices, one after another.
  int64_t devices_per_run = 1;
  // If it exchanges arrays between processes: a hash that all of them must agree on.
  std::optional<uint64_t> identity;
};

}  // namespace nybble::ir
