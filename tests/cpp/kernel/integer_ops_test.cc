#include <algorithm>
#include <bit>
#include <set>

#include "kernel/run_elementwise.h"

namespace nybble::kernel {
namespace {

using ir::Op;
using Wide = __int128;

Wide power(Wide base, Wide exponent) {
  if (exponent < 0) return base == -1 && exponent % 2 == 0 ? 1 : base == 1 || base == -1 ? base : 0;
  uint64_t result = 1;
  for (uint64_t factor = base; exponent != 0; exponent /= 2, factor *= factor) {
    if (exponent % 2 == 1) result *= factor;
  }
  return result;
}

// The result before it wraps.
Wide expected_result(Op op, ElementType type, uint64_t x, uint64_t y) {
  const int width = bit_width(type);
  const Wide a = is_signed(type) ? Wide{sign_extend(x, width)} : Wide{x};
  const Wide b = is_signed(type) ? Wide{sign_extend(y, width)} : Wide{y};
  const uint64_t amount = std::min<uint64_t>(y, width);
  // clang-format off
  switch (op) {
    case Op::Abs: return a < 0 ? -a : a;
    case Op::Negate: return -a;
    case Op::Sign: return std::clamp<Wide>(a, -1, 1);
    case Op::Not: return ~a;
    case Op::Popcount: return std::popcount(x);
    case Op::CountLeadingZeros: return width - std::bit_width(x);
    case Op::Add: return a + b;
    case Op::Subtract: return a - b;
    case Op::Multiply: return x * y;
    case Op::Divide: return b == 0 ? -1 : a / b;
    case Op::Remainder: return b == 0 ? a : a % b;
    case Op::Power: return power(a, b);
    case Op::Maximum: return std::max(a, b);
    case Op::Minimum: return std::min(a, b);
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::ShiftLeft: return amount == width ? 0 : x << amount;
    case Op::ShiftRightArithmetic: return Wide{sign_extend(x, width)} >> amount;
    case Op::ShiftRightLogical: return Wide{x} >> amount;
    case Op::Equal: return a == b;
    case Op::NotEqual: return a != b;
    case Op::Less: return a < b;
    default: return a <= b;
  }
  // clang-format on
}

Bits edge_values(ElementType type) {
  const int width = bit_width(type);
  std::set<uint64_t> values;
  for (const uint64_t size : Bits{0, 1, 2, 3, 7, 33, 100, 0x9e3779b97f4a7c15, uint64_t(width),
                                  uint64_t(width - 1), low_mask(width - 1), low_mask(width / 2)}) {
    for (const uint64_t bits : {size, -size, ~size}) values.insert(bits & low_mask(width));
  }
  return {values.begin(), values.end()};
}

void check(const ElementwiseCase& test) {
  SCOPED_TRACE(fmt::format("{} of {}", ir::info(test.op).name, test.type));
  const Bits result = run_elementwise(test);
  for (size_t i = 0; i < result.size(); ++i) {
    const uint64_t a = test.operands.front()[i];
    const uint64_t b = test.constant.value_or(test.operands.back()[i]);
    const uint64_t expected = expected_result(test.op, test.type, a, b);
    ASSERT_EQ(result[i], expected & low_mask(bit_width(test.result()))) << a << ", " << b;
  }
}

TEST(IntegerOps, EveryOpOnTheEdgeValuesOfEveryType) {
  for (const ElementTypeInfo& row : element_types()) {
    if (!is_integer(row.type)) continue;
    const Bits values = edge_values(row.type);
    for (int code = int(Op::Abs); code <= int(Op::LessEqual); ++code) {
      const ir::OpInfo& op = ir::info(Op(code));
      if ((op.accepts & ir::kIntegers) == 0) continue;
      const bool native = row.bits == 4 || row.bits >= 32;
      const auto operands = op.arity == 1 ? std::vector<Bits>{values} : all_pairs(values);
      check({.op = op.op, .type = row.type, .operands = operands, .also_native = native});
      check(
          {.op = op.op, .type = row.type, .operands = operands, .lanes = 1, .also_native = false});
    }
  }
}

TEST(IntegerOps, ConstantSecondOperands) {
  for (const ElementTypeInfo& row : element_types()) {
    if (!is_integer(row.type)) continue;
    const Bits values = edge_values(row.type);
    for (const Op op : {Op::Divide, Op::Remainder, Op::Power, Op::ShiftLeft,
                        Op::ShiftRightArithmetic, Op::ShiftRightLogical}) {
      for (const uint64_t constant : values) {
        check({.op = op,
               .type = row.type,
               .operands = {values},
               .constant = constant,
               .also_native = constant == 7 && row.bits >= 32});
      }
    }
  }
}

TEST(IntegerOps, BoolsAddAsOrAndMultiplyAsAnd) {
  const std::pair<Op, Bits> tables[] = {
      {Op::Add, {0, 1, 1, 1}},      {Op::Multiply, {0, 0, 0, 1}}, {Op::Maximum, {0, 1, 1, 1}},
      {Op::Minimum, {0, 0, 0, 1}},  {Op::Xor, {0, 1, 1, 0}},      {Op::Equal, {1, 0, 0, 1}},
      {Op::NotEqual, {0, 1, 1, 0}}, {Op::Less, {0, 1, 0, 0}},     {Op::LessEqual, {1, 1, 0, 1}}};
  for (const auto& [op, expected] : tables) {
    EXPECT_EQ(run_elementwise({op, ElementType::Bool, all_pairs({0, 1})}), expected)
        << ir::info(op).name;
  }
}

}  // namespace
}  // namespace nybble::kernel
