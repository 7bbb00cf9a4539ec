// How independent members, such as those of a vmap, pass through each op. An array's stride says
// where they are in it, as in ir::PiecesAttrs, and 0 stands for an array that is wanted whole.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace nybble::opt {

struct Cutting {
  int64_t members;
  int64_t piece_members;

  // Whether the members lie along one axis, and so a piece has a shape.
  bool can_narrow(const Shape& shape, int64_t stride) const;
  Shape narrowed(Shape shape, int64_t stride) const;

  // The stride at which each operand is needed, for results at that stride. Nothing if a member
  // reads another's elements. Not for ops with regions of arrays, sources or barriers.
  std::optional<Dims> operand_strides(const ir::Node& node, int64_t stride) const;
  // The node with the shapes and attributes of a piece, and its old operands.
  ir::Node narrowed(const ir::Node& node, int64_t stride) const;
};

// The stride that a node is asked for, when one of its results is wanted at this one.
std::optional<int64_t> stride_in_first_result(ir::Value result, int64_t stride);

}  // namespace nybble::opt
