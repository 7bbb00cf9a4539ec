// Which operand elements one result element of an op reads. All indices are flat.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"
#include "kernel/nest/index.h"

namespace nybble::kernel {

// sum(coordinate[d] * strides[d]) for the coordinates of `flat` in `dims`.
Index strided_position(IndexSpace& space, const Index& flat, const Dims& dims, const Dims& strides);

// 0 <= index < extent
struct Condition {
  Index index;
  int64_t extent;
};

// Where the conditions hold, the result is this element of this operand.
struct Piece {
  ir::Value operand;
  Index index;
  std::vector<Condition> conditions;
};

// For a View, Pad or Concatenate: the pieces that may apply. The first whose conditions hold is
// the result, and the last applies wherever no other does.
std::vector<Piece> pieces_of(IndexSpace& space, const ir::Node& node, const Index& flat);

// For a Reduce or SumProducts: the input elements behind one result, in order.
std::vector<Index> reduced_elements(IndexSpace& space, const ir::Node& node, const Index& flat);

}  // namespace nybble::kernel
