#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace nybble::testing {

using Numbers = std::vector<int64_t>;

// Evaluates a graph of integers one element at a time, as the op table defines each op. It shares
// no code with the kernels.
std::vector<Numbers> evaluate(const ir::Graph& graph, const std::vector<Numbers>& arguments);

int64_t wrap(int64_t value, ElementType type);

}  // namespace nybble::testing
