#include "opt/dots/bit_fields.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "base/walk.h"
#include "ir/match.h"
#include "ir/rewrite.h"
#include "opt/dots/space.h"

namespace nybble::opt::dots {
namespace {

using ir::Op;
using ir::Value;

// No idiom has more steps.
constexpr int kMostSteps = 6;
constexpr int64_t kMostFields = 64;

// The number (bits [first, first + width) of each of `words`) << raised.
struct Field {
  Value words;
  int first = 0;
  int width = 0;
  bool is_signed = false;
  int raised = 0;

  int top() const { return raised + width; }

  // As if the number were cut to `bits` and then read with or without a sign.
  std::optional<Field> cut_to(int bits, bool with_sign) const {
    if (top() < bits) return is_signed && !with_sign ? std::nullopt : std::optional(*this);
    if (bits <= raised) return std::nullopt;
    return Field{words, first, bits - raised, with_sign, raised};
  }

  // Rounds down.
  std::optional<Field> shifted_right(int amount) const {
    const int lost = std::max(amount - raised, 0);
    if (lost >= width) return std::nullopt;
    return Field{words, first + lost, width - lost, is_signed, raised - (amount - lost)};
  }
};

Field field_of(Value value, int steps_left);

std::optional<Field> field_after_step(const ir::Node& node, int steps_left) {
  const ElementType type = node.shape().type;
  const int bits = bit_width(type);
  if (node.op == Op::Convert && is_integer(node.operands[0].type())) {
    return field_of(node.operands[0], steps_left).cut_to(bits, is_signed(type));
  }
  const bool is_shift = node.op == Op::ShiftLeft || node.op == Op::ShiftRightLogical ||
                        (node.op == Op::ShiftRightArithmetic && is_signed(type));
  if (!is_shift && node.op != Op::And) return std::nullopt;
  const bool swaps = node.op == Op::And && ir::splat_bits(node.operands[0]);
  const std::optional<uint64_t> number = ir::splat_bits(node.operands[swaps ? 0 : 1]);
  if (!number || (is_shift ? *number >= static_cast<uint64_t>(bits) : *number == 0)) {
    return std::nullopt;
  }
  std::optional<Field> field = field_of(node.operands[swaps ? 1 : 0], steps_left);
  if (node.op == Op::And) {
    const int low = std::countr_zero(*number);
    const int ones = std::countr_one(*number >> low);
    if (ones != std::popcount(*number)) return std::nullopt;
    if (field = field->shifted_right(low); field) field = field->cut_to(ones, false);
    if (field) field->raised += low;
  } else if (node.op == Op::ShiftLeft) {
    field->raised += *number;
  } else {
    if (node.op == Op::ShiftRightLogical) field = field->cut_to(bits, false);
    if (field) field = field->shifted_right(*number);
  }
  return field ? field->cut_to(bits, is_signed(type)) : std::nullopt;
}

// For an integer array, which is at worst the whole of itself.
Field field_of(Value value, int steps_left) {
  value = ir::strip_reshapes(value);
  const Field whole{value, 0, bit_width(value.type()), is_signed(value.type())};
  return steps_left == 0 ? whole : field_after_step(*value.node, steps_left - 1).value_or(whole);
}

// Where the fields of each word lie in an array: `outer` places come before their axis, and `inner`
// places after it.
struct Placing {
  Dims dims;
  int64_t outer;
  int64_t inner;
};

// Numbers as a walk with an offset, if each bit of their position adds to them on its own.
std::optional<ir::ViewAttrs> as_binary_walk(const Dims& numbers) {
  if (!std::has_single_bit(numbers.size())) return std::nullopt;
  ir::ViewAttrs walk{numbers[0]};
  for (size_t bit = numbers.size() / 2; bit > 0; bit /= 2)
    walk.strides.push_back(numbers[bit] - numbers[0]);
  for (size_t i = 1; i < numbers.size(); ++i) {
    const size_t lowest = i & -i;
    if (numbers[i] != numbers[i - lowest] + numbers[lowest] - numbers[0]) return std::nullopt;
  }
  return walk;
}

// The bits of some words as one row of a narrower type. Where the words are whole runs of an array,
// such as a layer of a stack, it is that array which changes its type.
Value as_fields(ir::Builder& builder, Value words, ElementType type) {
  words = ir::strip_reshapes(words);
  const ir::Node& node = *words.node;
  const int64_t each = bit_width(words.type()) / bit_width(type);
  const Dims flat = {words.count() * each};
  Dims strides = node.op == Op::View     ? node.attrs<ir::ViewAttrs>().strides
                 : node.op == Op::Gather ? node.attrs<ir::GatherAttrs>().strides
                                         : Dims();
  if (strides.empty() || strides.back() != 1) return builder.reinterpret(words, {type, flat});
  const Value source = as_fields(builder, node.operands[0], type);
  Dims dims = words.dims();
  dims.back() *= each;
  for (int64_t& stride : strides) stride *= each;
  strides.back() = 1;
  if (node.op == Op::View) {
    const int64_t offset = node.attrs<ir::ViewAttrs>().offset * each;
    return builder.reshape(builder.view(source, dims, strides, offset), flat);
  }
  ir::GatherAttrs gather{strides, node.attrs<ir::GatherAttrs>().ranges};
  for (ir::IndexRange& range : gather.ranges) range.stride *= each;
  ir::Values operands = {source};
  for (const Value index : std::span(node.operands).subspan(1)) {
    if (index.op() != Op::View || index.node->attrs<ir::ViewAttrs>().strides.back() != 0)
      return builder.reinterpret(words, {type, flat});
    const auto& view = index.node->attrs<ir::ViewAttrs>();
    operands.push_back(builder.view(index.node->operands[0], dims, view.strides, view.offset));
  }
  return builder.reshape(builder.add({Op::Gather, operands, {{type, dims}}, gather})[0], flat);
}

// Every field of some words, converted to `type`. `firsts` has the first bit of each, in turn.
std::optional<Value> all_fields(ir::Builder& builder, const Field& kind, Dims firsts,
                                const Placing& placing, ElementType type) {
  const int word_bits = bit_width(kind.words.type());
  const auto count = std::ssize(firsts);
  if (kind.width > 8 || word_bits < 8 || kind.raised != 0 || count * kind.width != word_bits ||
      kind.words.count() != placing.outer * placing.inner) {
    return std::nullopt;
  }
  for (int64_t& first : firsts) first = first % kind.width == 0 ? first / kind.width : -1;
  const std::optional<ir::ViewAttrs> walk = as_binary_walk(firsts);
  if (!walk || !std::ranges::is_permutation(firsts, sequence(count))) return std::nullopt;
  const Value packed = as_fields(builder, kind.words, integer_type(kind.width, kind.is_signed));
  const Walk all = merge_axes(
      concat(concat(Dims{placing.outer}, Dims(walk->strides.size(), 2)), Dims{placing.inner}),
      concat(concat(Dims{placing.inner * count}, walk->strides), Dims{count}));
  const Value fields = builder.view(packed, all.sizes, all.strides, walk->offset);
  return builder.convert(builder.reshape(fields, placing.dims), type);
}

// Parts that are fields, perhaps all converted or offset alike.
std::optional<Value> unpack_parts(ir::Builder& builder, ir::Values parts, const Placing& placing,
                                  int steps_left) {
  for (Value& part : parts) part = ir::strip_reshapes(part);
  const Shape shape{parts[0].type(), placing.dims};
  if (is_integer(shape.type)) {
    const Field kind = field_of(parts[0], kMostSteps);
    Dims firsts;
    const bool are_alike = std::ranges::all_of(parts, [&](Value part) {
      const Field field = field_of(part, kMostSteps);
      firsts.push_back(field.first);
      return field.words == kind.words && field.width == kind.width && field.raised == 0 &&
             field.is_signed == kind.is_signed;
    });
    if (are_alike) return all_fields(builder, kind, firsts, placing, shape.type);
  }
  const ir::Node& step = *parts[0].node;
  const bool is_offset = step.op == Op::Add || step.op == Op::Subtract;
  if (steps_left == 0 || (!is_offset && step.op != Op::Convert)) return std::nullopt;
  const std::optional<uint64_t> offset = is_offset ? ir::splat_bits(step.operands[1]) : 0;
  for (Value& part : parts) {
    if (!offset || part.op() != step.op ||
        part.node->operands[0].type() != step.operands[0].type() ||
        (is_offset && ir::splat_bits(part.node->operands[1]) != offset)) {
      return std::nullopt;
    }
    part = part.node->operands[0];
  }
  const std::optional<Value> inner = unpack_parts(builder, parts, placing, steps_left - 1);
  if (!inner) return std::nullopt;
  return is_offset ? builder.binary(step.op, *inner, builder.splat_bits(shape, *offset))
                   : builder.convert(*inner, shape.type);
}

// Element `index` of a short list of small numbers, such as arange gives.
std::optional<double> number_at(Value list, int64_t index, int steps_left) {
  list = ir::strip_reshapes(list);
  if (const std::optional<double> same = ir::splat_number(list)) return same;
  if (const Tensor* constant = ir::constant_of(list)) return constant->number(index);
  if (list.op() == Op::Iota) return index;
  const bool is_binary = list.op() == Op::Add || list.op() == Op::Multiply;
  if (steps_left == 0 || (!is_binary && list.op() != Op::Convert)) return std::nullopt;
  const std::optional<double> a = number_at(list.node->operands.front(), index, steps_left - 1);
  const std::optional<double> b = number_at(list.node->operands.back(), index, steps_left - 1);
  if (!a || !b) return std::nullopt;
  const double result = !is_binary ? *a : list.op() == Op::Add ? *a + *b : *a * *b;
  // Every type of 8 bits or more that is not itself a tiny float holds these exactly.
  const bool is_exact = result == static_cast<int>(std::clamp(result, 0.0, 64.0)) &&
                        bit_width(list.type()) >= (is_integer(list.type()) ? 8 : 16);
  return is_exact ? std::optional(result) : std::nullopt;
}

// The axis along which a short list is spread, and its numbers.
std::optional<std::pair<int64_t, Dims>> spread_list(Value value) {
  if (value.op() != Op::View) return std::nullopt;
  const auto& [offset, strides] = value.node->attrs<ir::ViewAttrs>();
  const Value list = value.node->operands[0];
  const int64_t axis = std::ranges::find(strides, 1) - strides.begin();
  if (axis == value.rank() || std::ranges::count(strides, 0) != value.rank() - 1 ||
      value.dims()[axis] != list.count() || list.count() > kMostFields) {
    return std::nullopt;
  }
  Dims numbers;
  for (int64_t i = 0; i < list.count(); ++i) {
    const std::optional<double> number = number_at(list, i, 4);
    if (!number) return std::nullopt;
    numbers.push_back(static_cast<int64_t>(*number));
  }
  return std::pair(axis, numbers);
}

int64_t places_before(const Dims& dims, int64_t axis) {
  return product(pick(dims, sequence(axis)));
}

// (words[:, None] >> shifts) & mask, along any axis.
std::optional<Value> unpack_shifts(ir::Builder& builder, const ir::Node& masked) {
  const std::optional<uint64_t> mask = ir::splat_bits(masked.operands[1]);
  const ir::Node& shift = *ir::strip_reshapes(masked.operands[0]).node;
  if (!mask || !std::has_single_bit(*mask + 1) ||
      (shift.op != Op::ShiftRightLogical && shift.op != Op::ShiftRightArithmetic)) {
    return std::nullopt;
  }
  const auto shifts = spread_list(shift.operands[1]);
  if (!shifts || shift.operands[0].op() != Op::View) return std::nullopt;
  const ir::Node& spread = *shift.operands[0].node;
  const auto& [offset, strides] = spread.attrs<ir::ViewAttrs>();
  const Field whole = field_of(spread.operands[0], kMostSteps);
  if (strides[shifts->first] != 0) return std::nullopt;
  if (whole.raised != 0 || whole.width != bit_width(whole.words.type())) return std::nullopt;
  const int64_t outer = places_before(shift.shape().dims, shifts->first);
  const Dims others = other_axes(spread.shape().rank(), Dims{shifts->first});
  const Walk walk = merge_axes(pick(spread.shape().dims, others), pick(strides, others));
  const Value words = builder.view(whole.words, walk.sizes, walk.strides, offset);
  return all_fields(builder, {words, 0, std::popcount(*mask)}, shifts->second,
                    {masked.shape().dims, outer, words.count() / outer}, masked.shape().type);
}

std::optional<Value> unpack_concatenation(ir::Builder& builder, const ir::Node& joined) {
  const Dims& dims = joined.shape().dims;
  const Dims& each = joined.operands[0].dims();
  const int64_t axis = std::ranges::mismatch(dims, each).in1 - dims.begin();
  const auto is_alike = [&](Value part) { return part.dims() == each; };
  if (axis == std::ssize(dims) || !std::ranges::all_of(joined.operands, is_alike))
    return std::nullopt;
  const int64_t outer = places_before(dims, axis);
  return unpack_parts(builder, joined.operands, {dims, outer, product(each) / outer}, 3);
}

// fields[..., order]
std::optional<Value> reorder_fields(ir::Builder& builder, const ir::Node& draft) {
  const auto& gather = draft.attrs<ir::GatherAttrs>();
  const Value source = draft.operands[0];
  if (gather.ranges.size() != 1 || !is_packed(narrowest_type(source))) return std::nullopt;
  const auto order = spread_list(draft.operands[1]);
  if (!order || gather.strides[order->first] != 0 || std::ranges::min(order->second) < 0 ||
      std::ranges::max(order->second) > gather.ranges[0].limit) {
    return std::nullopt;
  }
  const std::optional<ir::ViewAttrs> walk = as_binary_walk(order->second);
  if (!walk) return std::nullopt;
  Dims dims = draft.shape().dims;
  Dims strides = gather.strides;
  dims[order->first] = 1;
  for (size_t bit = 0; bit < walk->strides.size(); ++bit) {
    dims.insert(dims.begin() + order->first + bit, 2);
    strides.insert(strides.begin() + order->first + bit,
                   walk->strides[bit] * gather.ranges[0].stride);
  }
  const Walk all = merge_axes(dims, strides);
  return builder.reshape(
      builder.view(source, all.sizes, all.strides, walk->offset * gather.ranges[0].stride),
      draft.shape().dims);
}

// By node: whether all that follows from it, element by element, ends in dots or enters loops.
std::vector<bool> find_only_multiplied(const ir::Graph& graph) {
  std::vector<bool> found(graph.nodes.size(), true);
  for (const Value result : graph.results) found[result.node->id] = false;
  for (const auto& node : std::views::reverse(graph.nodes)) {
    const ir::OpKind kind = node->kind();
    const bool passes_on = kind == ir::OpKind::Elementwise || kind == ir::OpKind::Alias ||
                           kind == ir::OpKind::Movement;
    if (node->op == Op::Dot || node->op == Op::While || (passes_on && found[node->id])) continue;
    for (const Value operand : node->operands) found[operand.node->id] = false;
  }
  return found;
}

bool is_in_order(Value fields) {
  while (fields.op() == Op::Convert || fields.op() == Op::Reshape || fields.op() == Op::Add ||
         fields.op() == Op::Subtract) {
    fields = fields.node->operands[0];
  }
  return fields.op() != Op::View && fields.op() != Op::Gather;
}

std::optional<Value> unpack(ir::Builder& builder, const ir::Node& draft) {
  const Shape& shape = draft.shape();
  if (draft.op == Op::And && is_integer(shape.type)) return unpack_shifts(builder, draft);
  if (draft.op == Op::Concatenate) return unpack_concatenation(builder, draft);
  if (draft.op == Op::Gather) return reorder_fields(builder, draft);
  if (draft.op == Op::Reinterpret && is_packed(shape.type) &&
      bit_width(draft.operands[0].type()) % bit_width(shape.type) == 0) {
    return builder.reshape(as_fields(builder, draft.operands[0], shape.type), shape.dims);
  }
  return std::nullopt;
}

}  // namespace

ir::Region unpack_by_bitcast(const ir::Graph& graph) {
  const std::vector<bool> is_only_multiplied = find_only_multiplied(graph);
  return ir::rewrite_level(graph,
                           [&](ir::Builder& builder, ir::Node draft) -> std::optional<ir::Values> {
                             if (!draft.regions.empty()) {
                               for (ir::Region& region : draft.regions)
                                 region = unpack_by_bitcast(*region);
                               return builder.add(std::move(draft));
                             }
                             const std::optional<Value> fields =
                                 draft.shapes.size() == 1 ? unpack(builder, draft) : std::nullopt;
                             // A kernel shifts whole words faster than it picks fields out of
                             // order.
                             if (!fields || !(is_only_multiplied[draft.id] || is_in_order(*fields)))
                               return std::nullopt;
                             return ir::Values{*fields};
                           });
}

}  // namespace nybble::opt::dots
