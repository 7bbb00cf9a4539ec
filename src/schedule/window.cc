#include "schedule/window.h"

#include "ir/core_attrs.h"
#include "ir/match.h"

namespace nybble::schedule {

std::optional<ir::Values> window_inputs(const ir::Node& node) {
  if (node.op != ir::Op::View && node.op != ir::Op::Gather) return std::nullopt;
  const Shape& shape = node.shape();
  const auto on_byte = [&](int64_t elements) { return elements * bit_width(shape.type) % 8 == 0; };
  ir::Values inputs = {ir::strip_reshapes(node.operands[0])};
  if (node.op == ir::Op::View) {
    const auto& view = node.attrs<ir::ViewAttrs>();
    if (!ir::is_dense(shape.dims, view.strides) || !on_byte(view.offset)) return std::nullopt;
    return inputs;
  }
  const auto& gather = node.attrs<ir::GatherAttrs>();
  if (!ir::is_dense(shape.dims, gather.strides)) return std::nullopt;
  for (size_t i = 0; i < gather.ranges.size(); ++i) {
    ir::Value index = ir::strip_reshapes(node.operands[1 + i]);
    if (index.op() == ir::Op::View && index.count() > 1) index = index.node->operands[0];
    if (index.count() != 1 || !on_byte(gather.ranges[i].stride)) return std::nullopt;
    inputs.push_back(index);
  }
  return inputs;
}

}  // namespace nybble::schedule
