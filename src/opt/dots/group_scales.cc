#include "opt/dots/group_scales.h"

#include <algorithm>
#include <array>

#include "ir/dot.h"
#include "ir/match.h"
#include "opt/dots/space.h"

namespace nybble::opt::dots {
namespace {

using ir::Op;
using ir::Value;

// An array, and its stride along each axis of the terms of the sum.
struct Strided {
  Value array;
  Dims strides;
  int64_t offset = 0;
};

Strided strided(Value value) {
  if (value.op() != Op::View) return {ir::strip_reshapes(value), row_major_strides(value.dims())};
  const auto& view = value.node->attrs<ir::ViewAttrs>();
  return {value.node->operands[0], view.strides, view.offset};
}

// Those that keep a value to within the rounding of f32.
Value strip_converts(Value value) {
  while (value.op() == Op::Convert && is_float(value.type()) && bit_width(value.type()) >= 32) {
    value = value.node->operands[0];
  }
  return value;
}

bool has_low_bits(Value value) { return bit_width(narrowest_type(value)) <= 8; }

bool has_small_integers(Value value) {
  return has_low_bits(value) && !is_float(narrowest_type(value));
}

void collect_factors(Value value, int depth, ir::Values& factors) {
  if (value.op() != Op::Multiply || depth == 0) return factors.push_back(value);
  for (const Value operand : value.node->operands) collect_factors(operand, depth - 1, factors);
}

// The axis of `sums.array` that each axis of the terms is, or -1 for one of size 1.
std::optional<Dims> permutation_of(const Strided& sums, const Dims& dims) {
  if (sums.array.count() != product(dims)) return std::nullopt;
  const Dims strides = row_major_strides(sums.array.dims());
  Dims axes(dims.size(), -1);
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] == 1) continue;
    for (int axis = 0; axis < sums.array.rank(); ++axis) {
      const bool is_same = strides[axis] == sums.strides[i] && sums.array.dims()[axis] == dims[i];
      if (is_same && std::ranges::count(axes, axis) == 0) axes[i] = axis;
    }
    if (axes[i] < 0) return std::nullopt;
  }
  return axes;
}

class Folder {
 public:
  Folder(ir::Builder& builder, const ir::Node& dot, Dims axes)
      : builder_(builder),
        attrs_(dot.attrs<ir::DotAttrs>()),
        dims_(dot.shape().dims),
        axes_(std::move(axes)),
        sides_{builder.convert(dot.operands[0], ElementType::F32),
               builder.convert(dot.operands[1], ElementType::F32)},
        is_low_bit_{has_low_bits(dot.operands[0]), has_low_bits(dot.operands[1])},
        places_{attrs_.lhs_batch, attrs_.rhs_batch} {
    const auto add_free_axes = [&](int side, const Dims& contracting, const Dims& batch) {
      for (const int64_t axis : other_axes(sides_[side].rank(), concat(batch, contracting))) {
        places_[side].push_back(axis);
        places_[1 - side].push_back(-1);
      }
    };
    add_free_axes(0, attrs_.lhs_contracting, attrs_.lhs_batch);
    add_free_axes(1, attrs_.rhs_contracting, attrs_.rhs_batch);
  }

  // False if no low-bit operand can take the factor. A wide one might overflow with it.
  bool scale_an_operand(const Strided& factor) {
    for (const int side : {1, 0}) {
      Dims strides(sides_[side].rank());
      bool fits = is_low_bit_[side];
      for (size_t i = 0; i < axes_.size() && fits; ++i) {
        if (axes_[i] < 0 || factor.strides[i] == 0) continue;
        const int64_t place = places_[side][axes_[i]];
        fits = place >= 0;
        if (fits) strides[place] = factor.strides[i];
      }
      if (!fits) continue;
      const Value spread = builder_.view(factor.array, sides_[side].dims(), strides, factor.offset);
      sides_[side] = builder_.binary(Op::Multiply, sides_[side], spread);
      return true;
    }
    return false;
  }

  // Nothing unless all the summed axes are batch axes.
  std::optional<Value> sum_over(const Dims& summed, const Dims& result_dims) {
    const auto batch_rank = static_cast<int64_t>(attrs_.lhs_batch.size());
    Dims groups = pick(axes_, summed);
    std::erase(groups, -1);
    if (groups.empty() || std::ranges::max(groups) >= batch_rank) return std::nullopt;
    const Dims batch = other_axes(batch_rank, groups);
    const ir::DotAttrs longer{pick(attrs_.lhs_batch, batch), pick(attrs_.rhs_batch, batch),
                              concat(pick(attrs_.lhs_batch, groups), attrs_.lhs_contracting),
                              concat(pick(attrs_.rhs_batch, groups), attrs_.rhs_contracting),
                              attrs_.highest};
    const Value sums = ir::dot(builder_, sides_[0], sides_[1], longer, ElementType::F32);
    for (const int64_t axis : groups) dims_[axis] = 1;
    const Dims dense = row_major_strides(dims_);
    Dims strides;
    for (const int64_t axis : pick(axes_, other_axes(axes_.size(), summed))) {
      strides.push_back(axis < 0 ? 0 : dense[axis]);
    }
    return builder_.view(sums, result_dims, strides);
  }

 private:
  ir::Builder& builder_;
  const ir::DotAttrs& attrs_;
  Dims dims_;
  Dims axes_;
  std::array<Value, 2> sides_;
  std::array<bool, 2> is_low_bit_;
  // For each axis of the dot's result: that of each operand, or -1.
  std::array<Dims, 2> places_;
};

bool is_plain_sum(const ir::Node& node) {
  return node.op == Op::Reduce && node.operands.size() == 2 &&
         node.shape().type == ElementType::F32 && ir::monoid_of(*node.regions[0]) == Op::Add &&
         ir::splat_number(node.operands[1]) == 0.0;
}

// Whether the dot's results are the true sums, rounded no more than f32 would.
bool is_low_bit_dot(Value value) {
  if (value.op() != Op::Dot) return false;
  const ir::Values& operands = value.node->operands;
  if (value.type() == ElementType::F32) return std::ranges::any_of(operands, has_low_bits);
  return value.type() == ElementType::I32 && std::ranges::all_of(operands, has_small_integers);
}

}  // namespace

std::optional<ir::Values> fold_group_scales(ir::Builder& builder, const ir::Node& draft) {
  ir::Values factors;
  if (is_plain_sum(draft)) {
    collect_factors(draft.operands[0], 2, factors);
  } else if (draft.op == Op::SumProducts && draft.shape().type == ElementType::F32) {
    for (const Value operand : draft.operands) collect_factors(operand, 1, factors);
  }
  for (const Value& candidate : factors) {
    Strided sums = strided(strip_converts(candidate));
    sums.array = strip_converts(sums.array);
    if (!is_low_bit_dot(sums.array)) continue;
    std::optional<Dims> axes = permutation_of(sums, candidate.dims());
    if (!axes) continue;
    Folder folder(builder, *sums.array.node, *std::move(axes));
    const bool is_scaled = std::ranges::all_of(factors, [&](const Value& factor) {
      return &factor == &candidate || folder.scale_an_operand(strided(factor));
    });
    if (!is_scaled) continue;
    const Dims& summed = draft.attrs<ir::ReduceAttrs>().axes;
    if (const auto result = folder.sum_over(summed, draft.shape().dims)) return ir::Values{*result};
  }
  return std::nullopt;
}

}  // namespace nybble::opt::dots
