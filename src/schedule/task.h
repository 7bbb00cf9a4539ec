#pragma once

#include <vector>

#include "ir/graph.h"

namespace nybble::schedule {

// One step of a scheduled graph. It reads and writes arrays in memory, each named by a value that
// is not a Reshape.
struct Task {
  enum Kind : uint8_t {
    Fusion,  // Generated code. The inputs are the kernel's, then any targets of a Scatter.
    Window,  // A contiguous part of inputs[0], shared and not copied. Scalar indices follow.
    Node,    // One op, whose operands are the inputs.
    Tiled,   // Fusions and routines that run in turn on one part of their arrays at a time.
  };

  Kind kind;
  ir::Values inputs;
  ir::Values outputs;
  const ir::Node* node;  // The op that the task is named after.

  // Whether each output is the memory of the input in its position.
  bool is_alias() const { return node->op == ir::Op::Reinterpret || node->op == ir::Op::Barrier; }
  // Whether its outputs take no new memory.
  bool shares_memory() const {
    return kind == Window || is_alias() || (node->op == ir::Op::Collective && !inputs.empty());
  }
  // How many times over its regions run, perhaps at once.
  int64_t copies() const;
  // The inputs that it updates in place if nothing reads them later.
  ir::Values updated() const;
  // Those, or whatever it gives to a branch.
  ir::Values perhaps_updated() const { return node->op == ir::Op::Case ? inputs : updated(); }
};

using Tasks = std::vector<Task>;

}  // namespace nybble::schedule
