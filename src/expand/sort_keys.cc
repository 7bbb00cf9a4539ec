#include "expand/sort_keys.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "expand/function_routine.h"
#include "ir/match.h"
#include "library/sort/argsort.h"

namespace nybble::expand {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;
using enum ElementType;

// Such a sort takes less time than a call.
constexpr int64_t kMostCountedLength = 4;
constexpr int64_t kMostCountedElements = 32;

class ComparatorMatcher {
 public:
  explicit ComparatorMatcher(const ir::Graph& comparator) : sides_(comparator.nodes.size()) {
    for (size_t i = 0; i < comparator.parameters.size(); ++i) {
      sides_[comparator.parameters[i].node->id] = i % 2 == 0 ? kLeft : kRight;
      partners_[comparator.parameters[i].node] = comparator.parameters[i ^ 1].node;
    }
    for (const auto& node : comparator.nodes) {
      for (const Value operand : node->operands) sides_[node->id] |= sides_[operand.node->id];
    }
  }

  // Keys as values of the comparator.
  std::optional<std::vector<SortKey>> match(Value before) {
    std::vector<SortKey> keys;
    while (const auto split = split_first_key(before)) {
      if (!add_key(split->first, keys)) return std::nullopt;
      before = split->second;
    }
    // Whether ties count as "before" makes no difference to a stable sort.
    if (ir::splat_bits(before) && !keys.empty()) return keys;
    if (!add_key(before, keys)) return std::nullopt;
    return keys;
  }

 private:
  static constexpr uint8_t kLeft = 1;
  static constexpr uint8_t kRight = 2;

  static bool compares_same(Value order, Op op, Value equality) {
    return order.op() == Op::Less && equality.op() == op &&
           std::ranges::is_permutation(order.node->operands, equality.node->operands);
  }

  // Into the comparison of the first key, and what decides its ties.
  static std::optional<std::pair<Value, Value>> split_first_key(Value before) {
    const Values& in = before.node->operands;
    if (before.op() == Op::Select) {
      if (compares_same(in[2], Op::Equal, in[0])) return std::pair(in[2], in[1]);
      if (compares_same(in[1], Op::NotEqual, in[0])) return std::pair(in[1], in[2]);
    }
    for (int i = 0; before.op() == Op::Or && i < 2; ++i) {
      const Value tie = in[1 - i];
      for (int j = 0; tie.op() == Op::And && j < 2; ++j) {
        const Values& terms = tie.node->operands;
        if (compares_same(in[i], Op::Equal, terms[j])) return std::pair(in[i], terms[1 - j]);
      }
    }
    return std::nullopt;
  }

  bool add_key(Value order, std::vector<SortKey>& keys) {
    if (order.op() != Op::Less && order.op() != Op::LessEqual) return false;
    const Value low = order.node->operands[0];
    const uint8_t side = sides_[low.node->id];
    if (side == (kLeft | kRight) || is_complex(low.type())) return false;
    keys.push_back({low, side == kRight});
    return are_mirrored(*low.node, *order.node->operands[1].node);
  }

  // Whether one node becomes the other when the sides are swapped.
  bool are_mirrored(const ir::Node& a, const ir::Node& b) {
    std::vector<std::pair<const ir::Node*, const ir::Node*>> open = {{&a, &b}};
    while (!open.empty()) {
      const auto [x, y] = open.back();
      open.pop_back();
      const auto [partner, is_new] = partners_.emplace(x, y);
      if (partner->second != y) return false;
      if (!is_new) continue;
      if (x->op != y->op || x->shapes != y->shapes || x->attributes != y->attributes) return false;
      for (size_t i = 0; i < x->operands.size(); ++i) {
        open.emplace_back(x->operands[i].node, y->operands[i].node);
      }
    }
    return true;
  }

  std::vector<uint8_t> sides_;
  std::map<const ir::Node*, const ir::Node*> partners_;
};

// The same function with other results.
ir::Region with_results(const ir::Graph& function, const std::vector<SortKey>& keys) {
  Builder builder;
  Values copies(function.nodes.size());
  for (const Value parameter : function.parameters) {
    copies[parameter.node->id] = builder.parameter(parameter.shape());
  }
  for (const auto& node : function.nodes) {
    if (node->op == Op::Parameter) continue;
    ir::Node copy = *node;
    for (Value& operand : copy.operands) operand = copies[operand.node->id];
    copies[node->id] = builder.add(std::move(copy))[0];
  }
  Values results;
  for (const SortKey& key : keys) results.push_back(copies[key.values.node->id]);
  return builder.finish(results);
}

// An unsigned integer of 32 or 64 bits that is in the same order as x.
Value ordered_bits(Builder& builder, Value x) {
  const int bits = std::max(32, bit_width(x.type()));
  const Shape shape{integer_type(bits, false), x.dims()};
  if (!is_float(x.type()) && !is_signed(x.type())) return builder.convert(x, shape.type);
  if (is_signed(x.type())) {
    // The bits above a narrow type's stay zero, which saves passes of the radix sort.
    const Value bias = builder.splat_bits(shape, uint64_t{1} << (bit_width(x.type()) - 1));
    x = builder.bitcast(builder.convert(x, integer_type(bits, true)), shape.type);
    return builder.binary(Op::Add, x, bias);
  }
  const Value sign_bit = builder.splat_bits(shape, uint64_t{1} << (bits - 1));
  // Negation sends -0 and 0 to the same place.
  x = builder.bitcast(builder.convert(x, bits == 32 ? F32 : F64), shape.type);
  return builder.select(builder.binary(Op::Less, x, sign_bit), builder.binary(Op::Or, x, sign_bit),
                        builder.binary(Op::Subtract, builder.splat(shape, 0), x));
}

// Along the last axis. The place of an element is the number of those that go before it.
Value argsort_by_counting(Builder& builder, const Values& words) {
  const int rank = words[0].rank();
  const Dims pairs = concat(words[0].dims(), Dims{words[0].dims().back()});
  const auto own = [&](Value x) { return builder.broadcast(x, pairs, sequence(rank)); };
  const auto other = [&](Value x) {
    return builder.broadcast(x, pairs, concat(sequence(rank - 1), Dims{rank}));
  };
  const Value index = builder.iota({I32, words[0].dims()}, rank - 1);
  Value precedes = builder.binary(Op::Less, other(index), own(index));
  for (const Value word : std::views::reverse(words)) {
    precedes = builder.select(builder.binary(Op::Equal, other(word), own(word)), precedes,
                              builder.binary(Op::Less, other(word), own(word)));
  }
  const Value places = builder.reduce(builder.convert(precedes, I32), {rank}, Op::Add);
  const Value arrives = builder.binary(Op::Equal, other(places), own(index));
  return builder.reduce(builder.select(arrives, other(index), builder.splat({I32, pairs}, 0)),
                        {rank}, Op::Add);
}

}  // namespace

std::optional<std::vector<SortKey>> find_sort_keys(Builder& builder, const ir::Graph& comparator,
                                                   const Values& inputs) {
  if (!ir::is_scalar_function(comparator)) return std::nullopt;
  auto keys = ComparatorMatcher(comparator).match(comparator.results[0]);
  if (!keys) return std::nullopt;
  Values both_sides;
  for (const Value input : inputs) both_sides.insert(both_sides.end(), 2, input);
  const Values values = builder.map(*with_results(comparator, *keys), both_sides);
  for (size_t i = 0; i < values.size(); ++i) (*keys)[i].values = values[i];
  return keys;
}

Value argsort(Builder& builder, const std::vector<SortKey>& keys, int64_t axis) {
  const Dims dims = keys[0].values.dims();
  const int64_t length = dims[axis];
  const Dims others = other_axes(static_cast<int>(dims.size()), {&axis, 1});
  const Dims axis_last = concat(others, {&axis, 1});
  Values words;
  for (const SortKey& key : keys) {
    Value bits = ordered_bits(builder, builder.transpose(key.values, axis_last));
    if (key.descending) bits = builder.unary(Op::Not, bits);
    if (bits.type() == U64) {
      const Value high =
          builder.binary(Op::ShiftRightLogical, bits, builder.splat(bits.shape(), 32));
      words.push_back(builder.convert(high, U32));
    }
    words.push_back(builder.convert(bits, U32));
  }

  const int64_t rows = product(pick(dims, others));
  if (length <= kMostCountedLength && rows * length <= kMostCountedElements)
    return builder.broadcast(argsort_by_counting(builder, words), dims, axis_last);
  const auto routine = function_routine(
      fmt::format("argsort rows={} length={}", rows, length), std::log2(length + 1) * rows * length,
      [rows, length](const ir::RoutineCall& call) {
        std::vector<const uint32_t*> arrays;
        for (const std::byte* input : call.inputs) {
          arrays.push_back(reinterpret_cast<const uint32_t*>(input));
        }
        library::argsort(arrays, rows, length, reinterpret_cast<int32_t*>(call.outputs[0]),
                         call.pool);
      });
  const Value positions = ir::call_routine(builder, routine, words, {{I32, words[0].dims()}})[0];
  return builder.broadcast(positions, dims, axis_last);
}

Value total_order_key(Builder& builder, Value x) {
  if (!is_float(x.type())) return x;
  const int bits = bit_width(x.type());
  if (!info(x.type()).format.has_sign) return builder.bitcast(x, integer_type(bits, false));
  Value code = builder.bitcast(x, bits == 6 ? U8 : integer_type(bits, true));
  if (bits == 6) {
    code = builder.binary(Op::ShiftLeft, code, builder.splat(code.shape(), 2));
    code = builder.bitcast(code, I8);
  }
  const Value negative = builder.binary(Op::Less, code, builder.splat(code.shape(), 0));
  const Value magnitude = builder.splat_bits(code.shape(), highest_bits(code.type()));
  return builder.select(negative, builder.binary(Op::Xor, code, magnitude), code);
}

}  // namespace nybble::expand
