#include "ir/pieces.h"

namespace nybble::ir {

std::string PiecesAttrs::describe() const {
  return fmt::format("{} of {} members strides={} sources={}", piece_members, members, strides,
                     sources);
}

void PiecesAttrs::verify(const Node& node) const {
  require(0 < piece_members && piece_members <= members && members <= INT32_MAX &&
              node.regions.size() == 1 && !node.regions[0]->has_effects,
          "expected one pure region, and pieces within the members");
  const Graph& region = *node.regions[0];
  std::vector<Shape> parameters = shapes_of(node.operands);
  parameters.insert(parameters.begin(), {ElementType::I32, {}});
  require(shapes_of(region.parameters) == parameters &&
              region.results.size() == node.shapes.size() && strides.size() == node.shapes.size() &&
              sources.size() == node.shapes.size(),
          "the region does not match the operands and results");
  for (size_t i = 0; i < strides.size(); ++i) {
    const Shape& whole = node.shapes[i];
    const Shape& piece = region.results[i].shape();
    const bool fits = strides[i] == 0
                          ? piece == whole
                          : piece.type == whole.type && !is_packed(whole.type) && strides[i] > 0 &&
                                whole.count() % checked_mul(strides[i], members) == 0 &&
                                piece.count() == whole.count() / members * piece_members;
    require(fits, "{} is not a piece of {}", piece, whole);
  }
}

}  // namespace nybble::ir
