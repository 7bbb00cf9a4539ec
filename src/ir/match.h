// Questions that passes ask about values and regions.
#pragma once

#include <optional>

#include "base/tensor.h"
#include "ir/graph.h"

namespace nybble::ir {

const Tensor* constant_of(Value value);
// The bits of a real constant whose elements are all the same, seen through views and reshapes.
std::optional<uint64_t> splat_bits(Value value);
std::optional<double> splat_number(Value value);

// For a node of OpKind::Nest, the points that its loops visit.
int64_t nest_points(const Node& node);

Value strip_reshapes(Value value);
// Whether a value is a broadcast along an axis.
bool is_uniform_along(Value value, int64_t axis);
// Whether the strides of a view or a gather walk over consecutive elements.
bool is_dense(const Dims& dims, const Dims& strides);

// Whether the graph has only scalar parameters, scalar constants and elementwise ops. The regions
// of Reduce, Cumulate and Scatter must.
bool is_scalar_function(const Graph& graph);
// The op of a region that is just (a, b) -> op(a, b), for an associative and commutative op.
std::optional<Op> monoid_of(const Graph& region);
// The same for one of several results, whose a and b are its own two parameters.
std::optional<Op> monoid_of(const Graph& region, size_t result);
// The bits of the element that such an op leaves unchanged.
uint64_t identity_bits(Op monoid, ElementType type);

}  // namespace nybble::ir
