#include "opt/dots/operand.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/match.h"
#include "library/matmul/operands/formats.h"
#include "opt/dots/tables.h"

namespace nybble::opt::dots {
namespace {

using ElementType::F32;
using ElementType::F64;
using ir::Op;
using ir::Value;

// Numbers that belong to groups of weights are at least this much fewer than the weights.
constexpr int64_t kLeastGroup = 2;
// No format has more steps, and looking further could take exponential time.
constexpr int kMostSteps = 7;

struct Interval {
  double least;
  double most;
};

Interval interval_of(ElementType type) {
  return {decode_number(lowest_bits(type), type), decode_number(highest_bits(type), type)};
}

Interval interval_of(Value value) {
  if (const std::optional<double> number = ir::splat_number(value)) return {*number, *number};
  return interval_of(value.type());
}

// Whether an integer sum or difference is the true one for all operands.
bool cannot_wrap(const ir::Node& node, Interval a, Value offset) {
  Interval b = interval_of(offset);
  if (node.op == Op::Subtract) b = {-b.most, -b.least};
  const Interval room = interval_of(node.shape().type);
  if (a.least + b.least >= room.least && a.most + b.most <= room.most) return true;
  // An array of int32 zero points is taken to be of the order of the weights.
  const ElementType type = node.shape().type;
  return is_signed(type) && bit_width(type) >= 32 && !ir::splat_bits(offset);
}

class Recogniser {
 public:
  Recogniser(ir::Builder& builder, Space& space, int most_bits)
      : builder_(builder), space_(space), most_bits_(most_bits) {}

  std::optional<Operand> match(const Access& start, int steps_left) {
    const Access access = space_.trace(start);
    const ElementType type = access.array.type();
    if (steps_left > 0 && access.array.node->kind() == ir::OpKind::Elementwise) {
      std::optional<Operand> operand = match_step(access, steps_left - 1);
      // Only weights of up to 8 bits may skip their rounding to 16.
      if (operand && (bit_width(operand->values.array.type()) <= 8 || bit_width(type) >= 32)) {
        return operand;
      }
    }
    if (const std::optional<Lookup> lookup = as_lookup(builder_, access.array)) {
      return Operand(space_.trace({lookup->codes, access.offset, access.strides}), lookup->table);
    }
    const library::WeightFormat* format = library::find_format(type);
    if (format == nullptr || format->bits > most_bits_ || type == ElementType::Bool)
      return std::nullopt;
    return Operand{access};
  }

  // Numbers that are a product of narrow ones and a few others would be several times their size
  // if they were multiplied beforehand.
  void split_levels(std::optional<Access>& numbers, std::optional<Access>& outer) {
    if (!numbers) return;
    Access product = space_.trace(*numbers);
    const auto input = [&](int i) {
      return space_.trace({product.array.node->operands[i], product.offset, product.strides});
    };
    const bool is_negated = product.array.op() == Op::Negate;
    if (is_negated) product = input(0);
    if (product.array.op() != Op::Multiply || product.array.type() != F32) return;
    Access inner = input(0);
    Access few = input(1);
    if (stored_elements(inner) < stored_elements(few)) std::swap(inner, few);
    const Dims depth = space_.axes({Role::Depth});
    const auto changes = [&](int64_t axis) { return space_.varies(few, axis); };
    const auto is_within = [&](int64_t axis) {
      return !changes(axis) || space_.varies(inner, axis);
    };
    if (!is_low_bit(inner.array.type()) || !are_few(few, inner) || inner.array.op() == Op::View ||
        few.array.op() == Op::View || std::ranges::none_of(depth, changes) ||
        !std::ranges::all_of(concat(space_.result_axes(), depth), is_within)) {
      return;
    }
    numbers = inner;
    outer = is_negated ? compute(Op::Negate, {few}, F32) : few;
  }

 private:
  std::optional<Operand> match_step(const Access& access, int steps_left) {
    const ir::Node& node = *access.array.node;
    const ElementType type = node.shape().type;
    const auto input = [&](int i) {
      return Access{node.operands[i], access.offset, access.strides};
    };
    const bool is_wide_float = is_float(type) && bit_width(type) >= 16 && bit_width(type) <= 32;
    if (node.op == Op::Convert && is_wide_float) {
      // A conversion that rounds is skipped only as a part of a dequantisation.
      std::optional<Operand> operand = match(input(0), steps_left);
      const bool is_bare = operand && operand->arrays().size() == 1;
      return is_bare ? std::nullopt : operand;
    }

    if (node.op == Op::Convert && is_integer(type) && bit_width(type) >= 8) {
      // Values of two parts fit any such type.
      std::optional<Operand> operand = match(input(0), steps_left);
      return operand && operand->high_bits && operand->arrays().size() == 2 ? operand
                                                                            : std::nullopt;
    }
    if (is_integer(type) && (node.op == Op::Or || node.op == Op::Add)) {
      for (const int low : {0, 1}) {
        if (auto operand = match_two_parts(type, input(low), input(1 - low))) return operand;
      }
    }

    const bool is_offset = node.op == Op::Add || node.op == Op::Subtract;
    const bool is_factor = node.op == Op::Multiply || node.op == Op::Divide;
    if (!(is_offset && is_integer(type)) && !((is_offset || is_factor) && is_wide_float)) {
      return std::nullopt;
    }
    Access weights = space_.trace(input(0));
    Access numbers = space_.trace(input(1));
    const bool commutes = node.op == Op::Add || node.op == Op::Multiply;
    if (commutes && stored_elements(weights) < stored_elements(numbers))
      std::swap(weights, numbers);
    if (!are_few(numbers, weights)) return std::nullopt;
    std::optional<Operand> operand = match(weights, steps_left);
    if (!operand || operand->bias || (is_integer(type) && operand->table)) return std::nullopt;
    const Interval range = operand->high_bits ? Interval{0, 127} : interval_of(weights.array);
    if (is_integer(type) && (operand->zero || !cannot_wrap(node, range, numbers.array))) {
      return std::nullopt;
    }
    if (is_factor) {
      if (!add_factor(*operand, numbers, node.op)) return std::nullopt;
    } else {
      add_offset(*operand, numbers, node.op == Op::Subtract);
    }
    // Scales that vary along different axes can together be as many as the weights.
    if (operand->scale && !are_few(*operand->scale, operand->values)) return std::nullopt;
    return operand;
  }

  // low | high << (the bits of low)
  std::optional<Operand> match_two_parts(ElementType type, const Access& low,
                                         const Access& shifted) {
    const Access raised = space_.trace(shifted);
    const ir::Node& shift = *raised.array.node;
    if (shift.op != Op::ShiftLeft && shift.op != Op::Multiply) return std::nullopt;
    Operand operand(space_.trace(low));
    operand.high_bits = space_.trace({shift.operands[0], raised.offset, raised.strides});
    const ElementType low_type = operand.values.array.type();
    const ElementType high_type = operand.high_bits->array.type();
    const int bits = bit_width(low_type);
    if (!is_unsigned(low_type) || !is_unsigned(high_type) || bits + bit_width(high_type) > 7 ||
        std::min(bit_width(type), bit_width(raised.array.type())) < 8 ||
        ir::splat_number(shift.operands[1]) != (shift.op == Op::ShiftLeft ? bits : 1 << bits) ||
        are_few(*operand.high_bits, operand.values)) {
      return std::nullopt;
    }
    return operand;
  }

  // A view that could not be seen through may still repeat a few numbers.
  int64_t stored_elements(const Access& access) const {
    const int64_t distinct = space_.distinct_elements(access);
    if (access.array.op() != Op::View && !space_.gathered_groups(access)) return distinct;
    return std::min(distinct, access.array.node->operands[0].count());
  }

  bool are_few(const Access& numbers, const Access& weights) const {
    return stored_elements(numbers) * kLeastGroup <= stored_elements(weights);
  }

  // Factors are few, so they combine in f64, where nothing overflows. Scales combine in f32. That
  // has room for them unless the weights too can be huge or tiny, as those of bf16 can.
  bool add_factor(Operand& operand, const Access& numbers, Op op) {
    const auto changes = [&](int64_t axis) { return space_.varies(numbers, axis); };
    if (std::ranges::none_of(space_.axes({Role::Depth}), changes)) {
      operand.factor = combine(operand.factor, numbers, op, F64);
      return true;
    }
    const bool is_as_written = op == Op::Multiply && !operand.scale && !operand.factor;
    operand.scale = combine(operand.scale, numbers, op, F32);
    return is_as_written || operand.values.array.type() != ElementType::BF16;
  }

  void add_offset(Operand& operand, const Access& offset, bool subtracts) {
    if (!operand.zero && !operand.scale && !operand.factor) {
      operand.zero = subtracts ? offset : compute(Op::Negate, {offset}, F32);
      return;
    }
    if (operand.factor) operand.scale = combine(operand.scale, *operand.factor, Op::Multiply, F32);
    operand.factor.reset();
    operand.bias = subtracts ? compute(Op::Negate, {offset}, F32) : offset;
  }

  // `so_far`, which is 1 if absent, multiplied or divided by some numbers.
  Access combine(const std::optional<Access>& so_far, const Access& numbers, Op op,
                 ElementType type) {
    if (!so_far && op == Op::Multiply && bit_width(numbers.array.type()) <= bit_width(type))
      return numbers;
    const Access one = space_.dense(builder_.scalar(type, 1), {});
    return compute(op, {so_far.value_or(one), numbers}, type);
  }

  // An array along just those axes that an input varies along.
  Access compute(Op op, const std::vector<Access>& inputs, ElementType type) {
    Dims axes = space_.axes({Role::Batch, Role::Row, Role::Column, Role::Depth});
    std::erase_if(axes, [&](int64_t axis) {
      return std::ranges::none_of(inputs, [&](const Access& a) { return space_.varies(a, axis); });
    });
    const Dims order = space_.strides(*std::ranges::max_element(
        inputs, {}, [&](const Access& input) { return space_.distinct_elements(input); }));
    std::ranges::sort(axes, [&](int64_t a, int64_t b) { return order[a] > order[b]; });
    ir::Values operands;
    for (const Access& input : inputs) {
      operands.push_back(builder_.convert(space_.load(builder_, input, axes), type));
    }
    return space_.dense(builder_.elementwise(op, operands), axes);
  }

  ir::Builder& builder_;
  Space& space_;
  int most_bits_;
};

}  // namespace

std::vector<Access*> Operand::arrays() {
  std::vector<Access*> all = {&values};
  library::for_each_term(
      [&](library::TermInfo /*info*/, std::optional<Access>& term) {
        if (term) all.push_back(&*term);
      },
      *this);
  return all;
}

Operand recognise_operand(ir::Builder& builder, Space& space, const Access& access,
                          const Access& other) {
  // Arithmetic on the smaller operand is cheap, and in 16 bits it is seldom a dequantisation.
  const int most_bits = access.array.count() > other.array.count() ? 16 : 8;
  const Access traced = space.trace(access);
  Recogniser recogniser(builder, space, most_bits);
  Operand operand = recogniser.match(traced, kMostSteps).value_or(Operand{traced});
  recogniser.split_levels(operand.scale, operand.outer_scale);
  recogniser.split_levels(operand.bias, operand.outer_bias);
  return operand;
}

}  // namespace nybble::opt::dots
