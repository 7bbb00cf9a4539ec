// Traces each node in which scores end back to the arrays that they come from.
#pragma once

#include "opt/attention/sweep.h"

namespace nybble::opt::attention {

// A quick look at a node alone.
bool may_give_scores(const ir::Node& node);

// Nothing unless the result of `dot` is an array of scores that nothing wants whole. No outlet is a
// node that is `taken`, and no input depends on one that follows its sweep's first outlet.
std::vector<Sweep> find_sweeps(const ir::Graph& graph, const ir::Node& dot,
                               const std::vector<bool>& taken);

}  // namespace nybble::opt::attention
