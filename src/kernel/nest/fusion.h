#pragma once

#include <optional>
#include <vector>

#include "ir/core_attrs.h"
#include "ir/graph.h"

namespace nybble::kernel {

// A part of a graph that runs as generated code. Every value between the inputs and the outputs
// is computed element by element where it is needed, and never stored. No value is a Reshape.
//
// The outputs are one of:
//   - values of one element count, with any reductions of that many elements along equal axes
//   - the results of one Scatter or Cumulate
//   - one value for which is_assembled() holds
// A Scatter's targets are not inputs: its outputs arrive holding them.
struct Fusion {
  ir::Values inputs;
  ir::Values outputs;
};

// A reduction so short that each result is computed in line, like an elementwise op.
bool is_unrolled_reduction(const ir::Node& node);
// An op that is best stored by writing each operand to its place.
bool is_assembled(const ir::Node& node);
// A Concatenate that takes one element from each of a few parts in turn, as the parts of complex
// numbers are joined. One nest writes all the parts, so they share their work.
bool is_interleaved(const ir::Node& node);
// A constant that code holds as an immediate.
bool is_immediate(ir::Value value);

// One loop nest of a fusion, over the elements of `dims`.
struct Nest {
  struct Write {
    ir::Value source;  // Of the nest's element count, or a scalar.
    int output;
    std::optional<ir::ViewAttrs> placement;  // Row-major if absent.
  };
  // A Reduce, SumProducts, Cumulate or Scatter.
  struct Fold {
    const ir::Node* node;
    int first_output;

    // The operands that have an element for each point of the nest.
    ir::Values sources() const;
  };

  Dims dims;
  Dims folded_axes;
  std::vector<Write> writes;
  std::vector<Fold> folds;

  bool spills() const;
  bool has(ir::Op op) const { return !folds.empty() && folds[0].node->op == op; }
};

// In the order in which they must run.
std::vector<Nest> nests_of(const Fusion& fusion);

}  // namespace nybble::kernel
