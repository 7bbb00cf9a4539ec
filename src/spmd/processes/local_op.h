// One process's part of an op: the boxes that it reads and writes, and the op on those.
#pragma once

#include <functional>

#include "spmd/processes/layout.h"
#include "spmd/propagation/factors.h"

namespace nybble::spmd {

// The node outlives this.
struct LocalOp {
  using Build = std::function<ir::Values(ir::Builder&, const ir::Values& operands)>;

  std::vector<Box> operands;
  std::vector<Box> results;
  Build build;
};

// A stretch of each factor.
struct Work {
  const Factors& rule;
  Box box;
  // If summed factors are cut, the results are one of several terms.
  int64_t terms = 1;
  int64_t term = 0;

  bool cuts(int64_t factor) const { return box.dims[factor] != rule.factors[factor].size; }
};

LocalOp local_op(const ir::Node& node, const Work& work);
// For an op that is_plain_view(), and any box of its result.
LocalOp local_view(const ir::Node& node, const Box& result);

// The op by which terms of a result combine. Nothing if that takes the node's region.
std::optional<ir::Op> reduction_of(const ir::Node& node);
// Terms of narrow floats are kept wider, so that the sum is rounded only once.
ElementType term_type(const ir::Node& node, size_t result);

// For the ops' own files.

// The same op, on the boxes that its factors span.
LocalOp aligned_op(const ir::Node& node, const Work& work);
LocalOp local_indexing(const ir::Node& node, const Work& work);
ir::Value identity_of(ir::Builder& builder, ir::Op monoid, const Shape& shape);

}  // namespace nybble::spmd
