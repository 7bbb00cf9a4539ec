#pragma once

#include "ir/graph.h"

namespace nybble::ir {

// Refuses a node that is ill-typed, or that could reach outside its arrays. Generated code has no
// bounds checks, so this is what keeps a bad program from harming the host.
void verify(const Node& node);

// The result type of an elementwise op whose rule is not Given.
ElementType elementwise_type(Op op, ElementType last_operand);

}  // namespace nybble::ir
