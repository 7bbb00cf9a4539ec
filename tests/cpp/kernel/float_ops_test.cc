#include <limits>
#include <random>

#include "kernel/run_elementwise.h"

namespace nybble::kernel {
namespace {

using ir::Op;
using T = ElementType;
using Long = long double;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

struct Reference {
  Op op;
  Long (*function)(Long, Long);
  // The size of the arguments that matter most, for the functions that are not exact.
  double scale = 0;
};

Long maximum(Long a, Long b) {
  if (std::isnan(a) || std::isnan(b)) return kNotANumber;
  return a > b || (a == b && std::signbit(b)) ? a : b;
}

const Reference kReferences[] = {
    {Op::Abs, [](Long a, Long) { return std::abs(a); }},
    {Op::Negate, [](Long a, Long) { return -a; }},
    {Op::Sign, [](Long a, Long) { return std::abs(a) > 0 ? std::copysign(1.0L, a) : a; }},
    {Op::Floor, [](Long a, Long) { return std::floor(a); }},
    {Op::Ceil, [](Long a, Long) { return std::ceil(a); }},
    {Op::RoundEven, [](Long a, Long) { return std::nearbyint(a); }},
    {Op::RoundAway, [](Long a, Long) { return std::round(a); }},
    {Op::IsFinite, [](Long a, Long) -> Long { return std::isfinite(a); }},
    {Op::Sqrt, [](Long a, Long) -> Long { return std::sqrt(double(a)); }},
    {Op::Add, [](Long a, Long b) -> Long { return double(a) + double(b); }},
    {Op::Subtract, [](Long a, Long b) -> Long { return double(a) - double(b); }},
    {Op::Multiply, [](Long a, Long b) -> Long { return double(a) * double(b); }},
    {Op::Divide, [](Long a, Long b) -> Long { return double(a) / double(b); }},
    {Op::Remainder, [](Long a, Long b) { return std::fmod(a, b); }},
    {Op::Maximum, maximum},
    {Op::Minimum, [](Long a, Long b) { return -maximum(-a, -b); }},
    {Op::Equal, [](Long a, Long b) -> Long { return a == b; }},
    {Op::NotEqual, [](Long a, Long b) -> Long { return a != b; }},
    {Op::Less, [](Long a, Long b) -> Long { return a < b; }},
    {Op::LessEqual, [](Long a, Long b) -> Long { return a <= b; }},
    {Op::Rsqrt, [](Long a, Long) { return 1 / std::sqrt(a); }, 4},
    {Op::Cbrt, [](Long a, Long) { return std::cbrt(a); }, 8},
    {Op::Exp, [](Long a, Long) { return std::exp(a); }, 800},
    {Op::Exp2, [](Long a, Long) { return std::exp2(a); }, 1100},
    {Op::Expm1, [](Long a, Long) { return std::expm1(a); }, 800},
    {Op::Log, [](Long a, Long) { return std::log(a); }, 4},
    {Op::Log2, [](Long a, Long) { return std::log2(a); }, 4},
    {Op::Log1p, [](Long a, Long) { return std::log1p(a); }, 4},
    {Op::Logistic, [](Long a, Long) { return 1 / (1 + std::exp(-a)); }, 800},
    {Op::Tanh, [](Long a, Long) { return std::tanh(a); }, 20},
    {Op::Sin, [](Long a, Long) { return std::sin(a); }, 1000},
    {Op::Cos, [](Long a, Long) { return std::cos(a); }, 1000},
    {Op::Tan, [](Long a, Long) { return std::tan(a); }, 1000},
    {Op::Erf, [](Long a, Long) { return std::erf(a); }, 7},
    {Op::Power, [](Long a, Long b) { return std::pow(a, b); }, 300},
    {Op::Atan2, [](Long a, Long b) { return std::atan2(a, b); }, 2},
};

Bits edge_values(T type) {
  Bits values;
  for (const double size : {0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 88.7, 100.0, 709.7, 740.0, 1e7 + 1,
                            1e22, kInf, kNotANumber}) {
    values.insert(values.end(), {encode_number(size, type), encode_number(-size, type)});
  }
  const uint64_t half = encode_number(0.5, type);
  values.insert(values.end(), {1, half - 1, largest_finite_bits(info(type).format)});
  return values;
}

// Pairs of edge values, then any bits and numbers of up to `scale` in turn.
std::vector<Bits> arguments(T type, double scale, int count) {
  std::vector<Bits> operands = all_pairs(edge_values(type));
  std::mt19937_64 random(count);  // NOLINT(bugprone-random-generator-seed): tests repeat.
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (Bits& operand : operands) {
    for (int i = 0; i < count; ++i) {
      operand.push_back(random() & low_mask(bit_width(type)));
      operand.push_back(encode_number(std::ldexp(uniform(random) * scale, -(random() % 10)), type));
    }
  }
  return operands;
}

// Zeros, infinities and NaNs must be exactly right.
bool is_within(double ulps, uint64_t bits, Long exact, T type) {
  if (is_same_element(bits, encode_number(exact, type), type)) return true;
  if (exact == 0 || !std::isfinite(exact)) return false;
  const FloatFormat& format = info(type).format;
  const int exponent = std::max(std::ilogb(exact), 1 - format.bias) - format.mantissa_bits;
  return std::abs(decode_number(bits, type) - exact) <= std::ldexp(Long{ulps}, exponent);
}

void check(const Reference& reference, ElementwiseCase test) {
  SCOPED_TRACE(fmt::format("{} of {}", ir::info(test.op).name, test.type));
  test.operands.resize(ir::info(test.op).arity - (test.constant ? 1 : 0));
  const Bits result = run_elementwise(test);
  // A narrow result is one rounding away from an F32.
  const double bound = reference.scale == 0 ? 0 : is_narrow_float(test.type) ? 0.501 : 3;
  for (size_t i = 0; i < result.size(); ++i) {
    const double a = decode_number(test.operands.front()[i], test.type);
    const double b = decode_number(test.constant.value_or(test.operands.back()[i]), test.type);
    ASSERT_TRUE(is_within(bound, result[i], reference.function(a, b), test.result()))
        << fmt::format("{}, {} gave {}", a, b, decode_number(result[i], test.result()));
  }
}

TEST(FloatOps, WideTypesAreExactOrWithinThreeUlp) {
  for (const T type : {T::F32, T::F64}) {
    for (const Reference& reference : kReferences) {
      const bool exact = reference.scale == 0;
      const auto operands = arguments(type, exact ? 50 : reference.scale, exact ? 500 : 10000);
      check(reference, {reference.op, type, operands});
    }
  }
}

TEST(FloatOps, NarrowTypesRoundEachResult) {
  for (const T type : {T::BF16, T::F16, T::F8E4M3, T::F8E5M2}) {
    for (const Reference& reference : kReferences) {
      check(reference, {.op = reference.op,
                        .type = type,
                        .operands = arguments(type, 50, 500),
                        .also_native = type == T::BF16});
    }
  }
}

TEST(FloatOps, ConstantSecondOperands) {
  for (const Reference& reference : kReferences) {
    const Op op = reference.op;
    if (op != Op::Power && op != Op::Maximum && op != Op::Minimum) continue;
    for (const T type : {T::F32, T::F64}) {
      const auto operands = arguments(type, 4, 1000);
      for (const double b : {0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.0, -2.0, 3.0, 4.0, 5.0, 0.3,
                             kInf, kNotANumber}) {
        check(reference, {.op = op,
                          .type = type,
                          .operands = operands,
                          .constant = encode_number(b, type),
                          .also_native = b == 0});
      }
    }
  }
}

TEST(FloatOps, AnglesNearMultiplesOfAQuarterTurn) {
  for (const Reference& reference : kReferences) {
    if (reference.op != Op::Sin && reference.op != Op::Cos && reference.op != Op::Tan) continue;
    for (const T type : {T::F32, T::F64}) {
      Bits angles;
      for (int64_t turns = 1; turns < int64_t{1} << 50; turns += 1 + turns / 200) {
        angles.push_back(encode_number(turns * std::acos(0.0L), type));
      }
      check(reference, {reference.op, type, {angles}});
    }
  }
}

TEST(FloatOps, ReducePrecisionRoundsThenFlushesAndOverflows) {
  const auto encode = [](const std::vector<double>& numbers, T type) {
    Bits bits;
    bits.reserve(numbers.size());
    for (const double number : numbers) bits.push_back(encode_number(number, type));
    return bits;
  };
  for (const T type : {T::BF16, T::F16, T::F32, T::F64}) {
    const Bits input =
        encode({1.125, 1.375, -14.5, 15, 0.2421875, -0.125, -kInf, kNotANumber}, type);
    EXPECT_EQ(run_elementwise({.op = Op::ReducePrecision,
                               .type = type,
                               .operands = {input},
                               .attributes = ir::ReducePrecisionAttrs{3, 2}}),
              encode({1, 1.5, -14, kInf, 0.25, -0.0, -kInf, kNotANumber}, type));
  }
}

}  // namespace
}  // namespace nybble::kernel
