#include "ir/sort.h"

namespace nybble::ir {

std::string SortAttrs::describe() const { return fmt::format("axis={}", axis); }

void SortAttrs::verify(const Node& node) const {
  require(!node.operands.empty() && node.regions.size() == 1, "expected inputs and a comparator");
  require(node.shapes == shapes_of(node.operands), "the results must have the inputs' shapes");
  const Shape& first = node.shape();
  require(axis >= 0 && axis < first.rank(), "{} has no dimension {}", first, axis);
  std::vector<Shape> pairs;
  for (const Shape& shape : node.shapes) {
    require(shape.dims == first.dims, "the dimensions of {} and {} differ", first, shape);
    pairs.insert(pairs.end(), 2, {shape.type, {}});
  }
  const Graph& comparator = *node.regions[0];
  require(shapes_of(comparator.parameters) == pairs,
          "the comparator must take two scalars of each input's type");
  require(shapes_of(comparator.results) == std::vector<Shape>{{ElementType::Bool, {}}},
          "the comparator must return one i1 scalar");
}

Values sort(Builder& builder, const Values& inputs, int64_t axis, Region comparator) {
  if (axis < 0 && !inputs.empty() && axis >= -inputs[0].rank()) axis += inputs[0].rank();
  return builder.add(
      {Op::Sort, inputs, shapes_of(inputs), SortAttrs{axis}, {std::move(comparator)}});
}

}  // namespace nybble::ir
