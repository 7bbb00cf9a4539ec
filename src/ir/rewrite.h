#pragma once

#include <optional>

#include "base/function_ref.h"
#include "ir/builder.h"
#include "ir/graph.h"

namespace nybble::ir {

// Gives the values that replace a node, or nothing to keep it. The node is a draft: its operands
// are values of the new graph, and its regions are already rewritten.
using Rule = FunctionRef<std::optional<Values>(Builder& builder, const Node& draft)>;

// Rebuilds a graph in one sweep. What a rule builds is not visited again.
Region rewrite(const Graph& graph, Rule rule);
// The same, but regions are left to the rule. A draft keeps the id of its node.
Region rewrite_level(const Graph& graph, Rule rule);
// As rewrite(), into a graph that is being built.
Values rewrite_into(Builder& builder, const Graph& graph, const Values& arguments, Rule rule);

}  // namespace nybble::ir
