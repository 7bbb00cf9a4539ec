#include "opt/attention/place_inputs.h"

#include <algorithm>

namespace nybble::opt::attention {
namespace {

using ir::Value;

// Keys and values that more blocks read are first copied, so that each head's are together.
constexpr int64_t kMostBlocksInPlace = 4;

// An array, with a stride for each axis along which an input varies, and then one for its features.
struct Placed {
  Value array;
  ir::ViewAttrs access;
};

std::optional<Placed> in_place(Value view, size_t axes) {
  if (view.op() != ir::Op::View) return std::nullopt;
  const auto& [offset, strides] = view.node->attrs<ir::ViewAttrs>();
  const Dims outer = pick(strides, sequence(axes));
  const Dims rest = other_axes(view.rank(), sequence(axes));
  const Walk features = merge_axes(pick(view.dims(), rest), pick(strides, rest));
  const Dims all = concat(outer, features.strides.empty() ? Dims{1} : features.strides);
  if (all.size() > axes + 1 || std::ranges::min(all) <= 0) return std::nullopt;
  return Placed{view.node->operands[0], {offset, all}};
}

Placed copied(ir::Builder& builder, Value view, const Dims& dims, bool transposes) {
  Dims order = sequence(std::ssize(dims));
  if (transposes) std::swap(order.back(), order[order.size() - 2]);
  return {builder.transpose(builder.reshape(view, dims), order),
          {0, pick(row_major_strides(pick(dims, order)), order)}};
}

}  // namespace

void place_inputs(ir::Builder& builder, Sweep& sweep, ir::Values& arrays, const Tiling* tiling) {
  const ScoreSpace& space = sweep.space;
  for (size_t index = 0; index < arrays.size(); ++index) {
    Input& input = sweep.inputs[index];
    ir::ViewAttrs& access = input.access;
    Walk& inner = input.inner;
    if (input.step != nullptr) inner = {{product(inner.sizes)}, {1}};
    if (input.step != nullptr || !input.shifts.empty()) continue;
    Dims axes = concat(space.outer_axes(), Dims{space.queries, space.keys});
    std::erase_if(axes, [&](int64_t axis) { return access.strides[axis] == 0; });
    const Dims sizes = pick(space.dims, axes);
    const Value view =
        builder.view(arrays[index], concat(sizes, inner.sizes),
                     concat(pick(access.strides, axes), inner.strides), access.offset);
    const int64_t features = product(inner.sizes);
    const bool is_reread = features > 1 && access.strides[space.keys] != 0 && tiling != nullptr &&
                           tiling->blocks.count() > kMostBlocksInPlace;
    const bool gives_scores = std::ranges::any_of(sweep.terms, [&](const Term& term) {
      return term.kind == Term::Product && term.inputs[1] == index;
    });
    std::optional<Placed> placed = is_reread ? std::nullopt : in_place(view, axes.size());
    if (!placed)
      placed = copied(builder, view, concat(sizes, Dims{features}),
                      is_reread && gives_scores && tiling->are_keys_inner);

    arrays[index] = placed->array;
    access.offset = placed->access.offset;
    for (size_t i = 0; i < axes.size(); ++i) access.strides[axes[i]] = placed->access.strides[i];
    inner = {{features}, {placed->access.strides.back()}};
  }
}

}  // namespace nybble::opt::attention
