#pragma once

#include <string>

#include "ir/graph.h"

namespace nybble::ir {

std::string to_string(const Graph& graph);
// One line, without regions.
std::string to_string(const Node& node);

}  // namespace nybble::ir
