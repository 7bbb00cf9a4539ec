// The part of a graph that is the same each time it runs, and which of that is worth storing.
#pragma once

#include <vector>

#include "ir/builder.h"

namespace nybble::opt {

struct Repetition {
  std::vector<bool> is_fixed;  // Of each parameter.
  double times;
  bool (*may_move)(const ir::Node&);
};

// For each value.
std::vector<bool> find_invariants(const ir::Graph& graph, const Repetition& repetition);

struct InvariantWork {
  ir::Value value;
  double cost;  // In instructions on single elements. That of a loop or a handler has no bound.
};

// What the rest of the graph should be given ready-made. A cheap value that is larger than its
// sources, such as a broadcast or dequantised weights, is not, nor is one of which little is read.
std::vector<InvariantWork> choose_invariant_work(const ir::Graph& graph,
                                                 const Repetition& repetition);

// Builds what `wanted` needs, from the values in `known`, which is by id and may have gaps.
ir::Values build_needed(ir::Builder& builder, const ir::Graph& graph, ir::Values known,
                        ir::Values wanted, bool with_effects);

}  // namespace nybble::opt
