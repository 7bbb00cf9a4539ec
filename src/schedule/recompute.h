// What it would cost to compute a value again wherever it is used, instead of storing it.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace nybble::schedule {

// Whether a kernel can compute any one element of the node's result by itself.
bool is_fusible(const ir::Node& node);
// Its own instructions for one element.
int element_cost(const ir::Node& node);

struct Recomputation {
  int cost = 0;       // Instructions for one element, with those of the producers that come along.
  int depth = 0;      // The longest chain of those producers.
  int64_t bytes = 0;  // Of the stored arrays that those read.
  // No dearer than loading the value would be.
  bool is_cheap = false;
};

// By value id.
std::vector<Recomputation> estimate_recomputation(const ir::Graph& graph);

}  // namespace nybble::schedule
