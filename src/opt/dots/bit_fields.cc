#include "opt/dots/bit_fields.h"

#include <algorithm>
#include <bit>

#include "ir/match.h"

namespace nybble::opt::dots {
namespace {

using ir::Op;
using ir::Value;

// No idiom has more steps.
constexpr int kMostSteps = 6;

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

// Every field of some words in order, converted and reshaped to `shape`.
std::optional<Value> all_fields(ir::Builder& builder, const Field& lowest, const Shape& shape) {
  const int word_bits = bit_width(lowest.words.type());
  const bool is_packed_type = lowest.width == 1 || lowest.width == 2 || lowest.width == 4;
  if (!is_packed_type || word_bits < 8 || lowest.first != 0 || lowest.raised != 0 ||
      shape.count() != lowest.words.count() * (word_bits / lowest.width)) {
    return std::nullopt;
  }
  const Shape packed{integer_type(lowest.width, lowest.is_signed), shape.dims};
  return builder.convert(builder.reinterpret(lowest.words, packed), shape.type);
}

// stack(parts, -1), where the parts are fields, perhaps all converted or offset alike.
std::optional<Value> unpack_stack(ir::Builder& builder, ir::Values parts, const Dims& dims,
                                  int steps_left) {
  for (Value& part : parts) part = ir::strip_reshapes(part);
  const Shape shape{parts[0].type(), dims};
  if (is_integer(shape.type)) {
    const Field lowest = field_of(parts[0], kMostSteps);
    int next = 0;
    const bool is_in_order = std::ranges::all_of(parts, [&](Value part) {
      const Field field = field_of(part, kMostSteps);
      return field.words == lowest.words && field.width == lowest.width && field.raised == 0 &&
             field.is_signed == lowest.is_signed && field.first == lowest.width * next++;
    });
    if (is_in_order) return all_fields(builder, lowest, shape);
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
  const std::optional<Value> inner = unpack_stack(builder, parts, dims, steps_left - 1);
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

// Whether a value repeats its source: along its last axis, or along all the others.
bool repeats(Value value, bool along_last) {
  if (value.op() != Op::View || value.rank() == 0) return false;
  const auto& view = value.node->attrs<ir::ViewAttrs>();
  Dims dims = value.dims();
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if ((axis + 1 == dims.size()) == along_last) dims[axis] = 1;
  }
  const Dims dense = row_major_strides(dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (view.strides[axis] != (dims[axis] == 1 ? 0 : dense[axis])) return false;
  }
  return value.node->operands[0].count() == product(dims);
}

// (words[..., None] >> shifts) & mask
std::optional<Value> unpack_shifts(ir::Builder& builder, const ir::Node& masked) {
  const std::optional<uint64_t> mask = ir::splat_bits(masked.operands[1]);
  const ir::Node& shift = *masked.operands[0].node;
  if (!mask || !std::has_single_bit(*mask + 1) ||
      (shift.op != Op::ShiftRightLogical && shift.op != Op::ShiftRightArithmetic) ||
      !repeats(shift.operands[0], true) || !repeats(shift.operands[1], false)) {
    return std::nullopt;
  }
  const int width = std::popcount(*mask);
  for (int64_t i = 0; i < masked.shape().dims.back(); ++i) {
    if (number_at(shift.operands[1].node->operands[0], i, 4) != i * width) return std::nullopt;
  }
  const Field whole = field_of(shift.operands[0].node->operands[0], kMostSteps);
  if (whole.raised != 0 || whole.width != bit_width(whole.words.type())) return std::nullopt;
  return all_fields(builder, {whole.words, 0, width}, masked.shape());
}

}  // namespace

std::optional<ir::Values> unpack_by_bitcast(ir::Builder& builder, const ir::Node& draft) {
  std::optional<Value> result;
  if (draft.op == Op::And && is_integer(draft.shape().type)) result = unpack_shifts(builder, draft);
  if (draft.op == Op::Concatenate) {
    const Dims& dims = draft.shape().dims;
    const auto is_one_wide = [](Value part) { return part.dims().back() == 1; };
    if (dims.back() > 1 && std::ranges::all_of(draft.operands, is_one_wide)) {
      result = unpack_stack(builder, draft.operands, dims, 3);
    }
  }
  return result ? std::optional(ir::Values{*result}) : std::nullopt;
}

}  // namespace nybble::opt::dots
