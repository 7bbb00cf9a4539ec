#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace nybble::ir {

// What the host said about one parameter or result of a program.
struct Port {
  bool donated = false;     // For parameters.
  std::string memory_kind;  // Empty for the default.
};

// Tuples are flattened: a port is one array.
struct Program {
  std::string name;
  Region main;
  std::vector<Port> parameters;
  std::vector<Port> results;
};

}  // namespace nybble::ir
