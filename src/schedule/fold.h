// Constant folding, by running small ops in the kernel interpreter.
#pragma once

#include <optional>

#include "base/tensor.h"
#include "ir/graph.h"

namespace nybble::schedule {

// The contents of a small value that depends on constants alone. Its graph may be unfinished.
std::optional<Tensor> evaluate_constant(ir::Value value);

}  // namespace nybble::schedule
