#include "spmd/propagation/factors.h"

#include <algorithm>

#include "ir/convolution.h"
#include "ir/custom_call.h"
#include "ir/dot.h"
#include "ir/match.h"
#include "ir/routine.h"
#include "ir/sort.h"
#include "spmd/propagation/addressing.h"

namespace nybble::spmd {
namespace {

using ir::AxisFactors;
using ir::Node;
using ir::Op;
using ir::Value;
using enum Factor::Kind;

size_t array_count(const Node& node) { return node.operands.size() + node.shapes.size(); }

// No axis has a factor yet.
Factors unrelated(const Node& node) {
  Factors rule;
  for (const Value operand : node.operands) rule.arrays.emplace_back(operand.rank());
  for (const Shape& shape : node.shapes) rule.arrays.emplace_back(shape.rank());
  return rule;
}

int64_t add_factor(Factors& rule, int64_t size, Factor::Kind kind = Free) {
  rule.factors.push_back({size, kind});
  return std::ssize(rule.factors) - 1;
}

// Every array but the scalars has the factors of the first result, or failing that, of `dims`.
Factors alike(const Node& node, const Dims& dims) {
  Factors rule = alike_factors(dims, array_count(node));
  for (size_t i = 0; i < node.operands.size(); ++i) {
    if (node.operands[i].rank() == 0) rule.arrays[i].clear();
  }
  return rule;
}

Factors alike_but_for(const Node& node, int64_t whole_axis) {
  Factors rule = alike(node, node.shape().dims);
  rule.factors[whole_axis].kind = Whole;
  return rule;
}

Factors of_view(const Node& node) {
  const PlainView plain(node);
  const Walk walk(plain);
  Factors rule{{}, {AxisFactors(plain.source.size()), AxisFactors(plain.dims.size())}};
  std::vector<Dims> steps_in(walk.stretches.size());
  for (const Walk::Step& step : walk.steps) {
    const int64_t factor = add_factor(rule, step.size);
    rule.arrays[1][step.axis].push_back(factor);
    if (step.stretch != kNoAxis) steps_in[step.stretch].push_back(factor);
  }
  for (size_t i = 0; i < steps_in.size(); ++i) {
    const Walk::Stretch& stretch = walk.stretches[i];
    Dims& steps = steps_in[i];
    std::ranges::sort(steps, {}, [&](int64_t step) {
      return std::pair(std::abs(walk.steps[step].stride) * (1 - walk.steps[step].size), step);
    });
    int64_t covered = stretch.unit;
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      covered = walk.steps[*step].stride == covered ? covered * walk.steps[*step].size : 0;
    }
    // Unless they fill the axis as a reshape does, the step that goes furthest stands for it.
    if (covered != stretch.unit * plain.source[stretch.first] && !steps.empty()) steps.resize(1);
    rule.arrays[0][stretch.first] = steps;
  }
  rule.arrays[0].resize(node.operands[0].rank());
  rule.arrays[1].resize(node.shape().rank());
  return rule;
}

bool has_identity(Op monoid, ElementType type) {
  return !is_complex(type) || monoid == Op::Add || monoid == Op::Multiply;
}

Factors of_reduction(const Node& node) {
  const auto& attrs = node.attrs<ir::ReduceAttrs>();
  const size_t count = node.shapes.size();
  const std::optional<Op> monoid =
      node.op == Op::Reduce ? ir::monoid_of(*node.regions[0]) : Op::Add;
  const bool regroups =
      !attrs.ordered && (monoid ? has_identity(*monoid, node.shape().type) : count > 1);
  Factors rule = alike(node, node.operands[0].dims());
  for (const int64_t axis : attrs.axes) rule.factors[axis].kind = regroups ? Summed : Whole;
  for (AxisFactors& result : std::span(rule.arrays).last(count)) {
    std::erase_if(result, [&](const Dims& axis) { return rule.factors[axis[0]].kind != Free; });
  }
  return rule;
}

// Terms that were each rounded to an integer would not add up.
Factor::Kind kind_of_products_sum(const Node& node) {
  const ElementType result = node.shape().type;
  const auto is_exact = [](Value x) { return is_integer(x.type()); };
  return is_float(result) || is_complex(result) ||
                 (is_integer(result) && std::ranges::all_of(node.operands, is_exact))
             ? Summed
             : Whole;
}

Factors of_dot(const Node& node) {
  const auto& attrs = node.attrs<ir::DotAttrs>();
  Factors rule = unrelated(node);
  AxisFactors& result = rule.arrays[2];
  result.clear();
  const auto add_shared = [&](const Dims& lhs, const Dims& rhs, Factor::Kind kind) {
    for (size_t i = 0; i < lhs.size(); ++i) {
      const Dims factor = {add_factor(rule, node.operands[0].dims()[lhs[i]], kind)};
      rule.arrays[0][lhs[i]] = rule.arrays[1][rhs[i]] = factor;
      if (kind == Free) result.push_back(factor);
    }
  };
  add_shared(attrs.lhs_batch, attrs.rhs_batch, Free);
  add_shared(attrs.lhs_contracting, attrs.rhs_contracting, kind_of_products_sum(node));
  for (const int side : {0, 1}) {
    for (int axis = 0; axis < node.operands[side].rank(); ++axis) {
      Dims& factor = rule.arrays[side][axis];
      if (!factor.empty()) continue;
      factor = {add_factor(rule, node.operands[side].dims()[axis])};
      result.push_back(factor);
    }
  }
  return rule;
}

Factors of_convolution(const Node& node) {
  const auto& attrs = node.attrs<ir::ConvolutionAttrs>();
  const Dims kernel = pick(node.operands[1].dims(), attrs.rhs_axes);
  const Dims output = pick(node.shape().dims, attrs.result_axes);
  const Factor::Kind summed = kind_of_products_sum(node);
  Factors rule = unrelated(node);
  const auto lhs = [&](size_t i) -> Dims& { return rule.arrays[0][attrs.lhs_axes[i]]; };
  const auto rhs = [&](size_t i) -> Dims& { return rule.arrays[1][attrs.rhs_axes[i]]; };
  const auto result = [&](size_t i) -> Dims& { return rule.arrays[2][attrs.result_axes[i]]; };

  const bool has_groups = attrs.feature_groups * attrs.batch_groups > 1;
  result(0) = {add_factor(rule, output[0], attrs.batch_groups > 1 ? Whole : Free)};
  rhs(0) = result(1) = {add_factor(rule, output[1], has_groups ? Whole : Free)};
  rhs(1) = {add_factor(rule, kernel[1], attrs.feature_groups > 1 ? Whole : summed)};
  if (attrs.batch_groups == 1) lhs(0) = result(0);
  if (attrs.feature_groups == 1) lhs(1) = rhs(1);
  for (size_t i = 2; i < output.size(); ++i) {
    result(i) = {add_factor(rule, output[i])};
    rhs(i) = {add_factor(rule, kernel[i], summed)};
    lhs(i) = output[i] >= kernel[i] ? result(i) : rhs(i);
  }
  return rule;
}

// Whether an array can be the sum of itself and of zeros, or of a few terms, with no loss to mind.
bool adds_plainly(ElementType type, bool only_zeros) {
  return is_integer(type) || (is_float(type) && bit_width(type) >= (only_zeros ? 16 : 32));
}

// Along an axis where the windows have a known place, a gather is a slice and a scatter is like a
// padding. Along any other, the source has a factor of its own.
std::optional<Factors> of_indexing(const Node& node) {
  const std::optional<Indexing> indexing = Indexing::of(node);
  if (!indexing) return std::nullopt;
  const bool gathers = node.op == Op::Gather;
  Factors rule = alike_factors(indexing->windows, array_count(node));
  if (!gathers) {
    const bool adds = !node.regions.empty() && ir::monoid_of(*node.regions[0]) &&
                      adds_plainly(node.shape().type, false);
    for (Factor& factor : rule.factors) factor.kind = adds ? Summed : Whole;
  }
  AxisFactors source;
  for (size_t axis = 0; axis < indexing->source.size(); ++axis) {
    const auto [walker, index, start] = indexing->axes[axis];
    const int64_t size = indexing->source[axis];
    if (start && walker != kNoAxis) {
      rule.factors[walker] = {gathers ? indexing->windows[walker] : size, Free};
      source.push_back({walker});
      continue;
    }
    if (walker != kNoAxis) rule.factors[walker].kind = Whole;
    const Factor::Kind looked_up = adds_plainly(node.shape().type, true) ? Summed : Whole;
    source.push_back({add_factor(rule, size,
                                 index == kNoAxis ? Whole
                                 : gathers        ? looked_up
                                                  : Free)});
  }
  const size_t targets = gathers ? 0 : node.shapes.size();
  std::fill_n(rule.arrays.begin(), std::max<size_t>(targets, 1), source);
  std::fill_n(rule.arrays.rbegin(), targets, source);
  return rule;
}

// The leading axes that all arrays have, as long as they hold no more than `batch` members.
std::optional<Factors> of_batch(const Node& node, int64_t batch) {
  Factors rule = unrelated(node);
  std::vector<Shape> shapes = shapes_of(node.operands);
  shapes.insert(shapes.end(), node.shapes.begin(), node.shapes.end());
  for (int axis = 0; batch > 1 && axis < shapes[0].rank(); ++axis) {
    const int64_t size = shapes[0].dims[axis];
    const auto has_it = [&](const Shape& x) { return axis < x.rank() && x.dims[axis] == size; };
    if (size == 0 || batch % size != 0 || !std::ranges::all_of(shapes, has_it)) break;
    batch /= size;
    const int64_t factor = add_factor(rule, size);
    for (AxisFactors& array : rule.arrays) array[axis] = {factor};
  }
  return rule.factors.empty() ? std::nullopt : std::optional(rule);
}

std::optional<Factors> of_custom_call(const Node& node) {
  if (const auto* host = node.attributes.find<ir::HostRuleAttrs>()) {
    if (host->arrays.empty()) return std::nullopt;
    Factors rule{{}, host->arrays};
    for (const int64_t size : host->sizes) add_factor(rule, size);
    return rule;
  }
  // Each of jaxlib's LAPACK handlers takes a batch of matrices.
  const auto* call = node.attributes.find<ir::ForeignCallAttrs>();
  if (call == nullptr || !call->target.starts_with("lapack_") || !call->target.ends_with("_ffi") ||
      node.operands.empty() || node.operands[0].rank() < 3) {
    return std::nullopt;
  }
  const Dims& dims = node.operands[0].dims();
  return of_batch(node, product(std::span(dims).first(dims.size() - 2)));
}

Factors of_barrier(const Node& node) {
  Factors rule = unrelated(node);
  for (size_t i = 0; i < node.operands.size(); ++i) {
    for (int axis = 0; axis < node.operands[i].rank(); ++axis) {
      rule.arrays[i][axis] = {add_factor(rule, node.operands[i].dims()[axis])};
    }
    rule.arrays[node.operands.size() + i] = rule.arrays[i];
  }
  return rule;
}

}  // namespace

Factors alike_factors(const Dims& dims, size_t arrays) {
  Factors rule;
  AxisFactors axes;
  for (const int64_t size : dims) axes.push_back({add_factor(rule, size)});
  rule.arrays.assign(arrays, axes);
  return rule;
}

std::optional<Factors> factors_of(const Node& node) {
  if (node.has_effects) return std::nullopt;
  if (is_plain_view(node)) return of_view(node);
  if (node.kind() == ir::OpKind::Elementwise) return alike(node, node.shape().dims);
  switch (node.op) {
    case Op::Pad:
    case Op::Concatenate:
      return alike(node, node.shape().dims);
    case Op::Cumulate:
      return alike_but_for(node, node.attrs<ir::CumulateAttrs>().axis);
    case Op::Sort:
      return alike_but_for(node, node.attrs<ir::SortAttrs>().axis);
    case Op::Reduce:
    case Op::SumProducts:
      return of_reduction(node);
    case Op::Dot:
      return of_dot(node);
    case Op::Convolution:
      return of_convolution(node);
    case Op::Gather:
    case Op::Scatter:
      return of_indexing(node);
    case Op::Barrier:
      return of_barrier(node);
    case Op::Routine:
      return of_batch(node, node.attrs<ir::RoutineAttrs>().routine->batch());
    case Op::CustomCall:
      return of_custom_call(node);
    default:
      return std::nullopt;
  }
}

}  // namespace nybble::spmd
