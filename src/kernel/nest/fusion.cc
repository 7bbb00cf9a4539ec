#include "kernel/nest/fusion.h"

#include <algorithm>

#include "ir/scatter.h"

namespace nybble::kernel {
namespace {

using ir::Op;

constexpr int64_t kMaxUnrolledReduction = 4;
constexpr int64_t kMaxInterleavedParts = 4;

std::vector<Nest> assembly(const ir::Node& node) {
  const Dims& dims = node.shape().dims;
  ir::ViewAttrs place{0, row_major_strides(dims)};
  std::vector<Nest> nests;
  if (node.op == Op::Pad) {
    const auto& pad = node.attrs<ir::PadAttrs>();
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      place.offset += pad.low[axis] * place.strides[axis];
      place.strides[axis] *= pad.interior[axis] + 1;
    }
    nests.push_back({dims, {}, {{node.operands[1], 0}}});
    nests.push_back({node.operands[0].dims(), {}, {{node.operands[0], 0, place}}});
    return nests;
  }
  const int64_t axis = node.attrs<ir::AxisAttrs>().axis;
  for (const ir::Value part : node.operands) {
    if (nests.empty() || !is_interleaved(node)) nests.push_back({part.dims()});
    nests.back().writes.push_back({part, 0, place});
    place.offset += part.dims()[axis] * place.strides[axis];
  }
  return nests;
}

}  // namespace

bool is_unrolled_reduction(const ir::Node& node) {
  return (node.op == Op::Reduce || node.op == Op::SumProducts) && node.shapes.size() == 1 &&
         node.operands[0].count() <= kMaxUnrolledReduction * node.shape().count();
}

bool is_assembled(const ir::Node& node) {
  if (node.op != Op::Pad) return node.op == Op::Concatenate;
  return std::ranges::any_of(node.attrs<ir::PadAttrs>().interior, [](int64_t n) { return n > 0; });
}

bool is_interleaved(const ir::Node& node) {
  if (node.op != Op::Concatenate || is_packed(node.shape().type)) return false;
  const int64_t axis = node.attrs<ir::AxisAttrs>().axis;
  const int64_t width = product(std::span(node.shape().dims).subspan(axis));
  return width == node.operands.size() && width <= kMaxInterleavedParts &&
         node.shape().count() > width;
}

bool is_immediate(ir::Value value) { return value.op() == Op::Constant && value.count() == 1; }

ir::Values Nest::Fold::sources() const {
  const auto count = static_cast<int64_t>(node->shapes.size());
  const ir::Values& operands = node->operands;
  if (node->op == Op::SumProducts) return operands;
  if (node->op == Op::Scatter) return {operands.begin() + count, operands.end()};
  return {operands.begin(), operands.begin() + count};
}

bool Nest::spills() const {
  return has(Op::Scatter) && folds[0].node->attrs<ir::ScatterAttrs>().spills;
}

std::vector<Nest> nests_of(const Fusion& fusion) {
  const ir::Node& first = *fusion.outputs[0].node;
  if (fusion.outputs.size() == 1 && is_assembled(first)) return assembly(first);

  Nest nest{first.shape().dims};
  for (int output = 0; output < fusion.outputs.size(); ++output) {
    const ir::Value value = fusion.outputs[output];
    const ir::Node& node = *value.node;
    if (node.kind() != ir::OpKind::Nest || is_unrolled_reduction(node)) {
      nest.writes.push_back({value, output});
    } else if (value.index == 0) {
      nest.dims = nest.folds.emplace_back(Nest::Fold{&node, output}).sources()[0].dims();
      if (node.op == Op::Cumulate) {
        nest.folded_axes = {node.attrs<ir::CumulateAttrs>().axis};
      } else if (node.op != Op::Scatter) {
        nest.folded_axes = node.attrs<ir::ReduceAttrs>().axes;
      } else if (nest.spills()) {
        nest.folded_axes = ir::meeting_axes(node.attrs<ir::ScatterAttrs>());
      }
    }
  }
  return {nest};
}

}  // namespace nybble::kernel
