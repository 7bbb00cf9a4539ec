#include "ir/op.h"

#include <array>

namespace nybble::ir {
namespace {

using enum OpKind;
using R = ResultRule;

constexpr uint8_t kInexact = kFloats | kComplexes;
constexpr uint8_t kNumbers = kIntegers | kInexact;
constexpr uint8_t kLogical = kBools | kIntegers;
constexpr uint8_t kValues = kBools | kNumbers;

// In the order of Op.
constexpr auto kOps = std::to_array<OpInfo>({
    {Op::Parameter, "parameter", Source},
    {Op::Constant, "constant", Source},
    {Op::Iota, "iota", Source},
    {Op::Abs, "abs", Elementwise, 1, kNumbers, R::RealPart},
    {Op::Negate, "negate", Elementwise, 1, kNumbers},
    {Op::Sign, "sign", Elementwise, 1, kNumbers, R::Same, 3},
    {Op::Not, "not", Elementwise, 1, kLogical},
    {Op::Popcount, "popcount", Elementwise, 1, kIntegers, R::Same, 8},
    {Op::CountLeadingZeros, "count_leading_zeros", Elementwise, 1, kIntegers, R::Same, 12},
    {Op::Floor, "floor", Elementwise, 1, kFloats},
    {Op::Ceil, "ceil", Elementwise, 1, kFloats},
    {Op::RoundEven, "round_even", Elementwise, 1, kFloats},
    {Op::RoundAway, "round_away", Elementwise, 1, kFloats, R::Same, 4},
    {Op::IsFinite, "is_finite", Elementwise, 1, kFloats, R::Bool, 2},
    {Op::Sqrt, "sqrt", Elementwise, 1, kInexact, R::Same, 8},
    {Op::Rsqrt, "rsqrt", Elementwise, 1, kInexact, R::Same, 14},
    {Op::Cbrt, "cbrt", Elementwise, 1, kInexact, R::Same, 40},
    {Op::Exp, "exp", Elementwise, 1, kInexact, R::Same, 20},
    {Op::Exp2, "exp2", Elementwise, 1, kInexact, R::Same, 20},
    {Op::Expm1, "expm1", Elementwise, 1, kInexact, R::Same, 25},
    {Op::Log, "log", Elementwise, 1, kInexact, R::Same, 25},
    {Op::Log2, "log2", Elementwise, 1, kInexact, R::Same, 25},
    {Op::Log1p, "log1p", Elementwise, 1, kInexact, R::Same, 30},
    {Op::Logistic, "logistic", Elementwise, 1, kInexact, R::Same, 28},
    {Op::Tanh, "tanh", Elementwise, 1, kInexact, R::Same, 28},
    {Op::Sin, "sin", Elementwise, 1, kInexact, R::Same, 30},
    {Op::Cos, "cos", Elementwise, 1, kInexact, R::Same, 30},
    {Op::Tan, "tan", Elementwise, 1, kInexact, R::Same, 40},
    {Op::Erf, "erf", Elementwise, 1, kFloats, R::Same, 30},
    {Op::Erfc, "erfc", Elementwise, 1, kFloats, R::Same, 36},
    {Op::ErfInv, "erf_inv", Elementwise, 1, kFloats, R::Same, 40},
    {Op::ExpWeight, "exp_weight", Elementwise, 1, kFloats, R::Same, 16},
    {Op::Add, "add", Elementwise, 2, kValues},
    {Op::Subtract, "subtract", Elementwise, 2, kNumbers},
    {Op::Multiply, "multiply", Elementwise, 2, kValues},
    {Op::Divide, "divide", Elementwise, 2, kNumbers, R::Same, 6},
    {Op::Remainder, "remainder", Elementwise, 2, kIntegers | kFloats, R::Same, 20},
    {Op::Power, "power", Elementwise, 2, kNumbers, R::Same, 80},
    {Op::Atan2, "atan2", Elementwise, 2, kInexact, R::Same, 45},
    {Op::Maximum, "maximum", Elementwise, 2, kValues, R::Same, 2},
    {Op::Minimum, "minimum", Elementwise, 2, kValues, R::Same, 2},
    {Op::And, "and", Elementwise, 2, kLogical},
    {Op::Or, "or", Elementwise, 2, kLogical},
    {Op::Xor, "xor", Elementwise, 2, kLogical},
    {Op::ShiftLeft, "shift_left", Elementwise, 2, kIntegers},
    {Op::ShiftRightArithmetic, "shift_right_arithmetic", Elementwise, 2, kIntegers},
    {Op::ShiftRightLogical, "shift_right_logical", Elementwise, 2, kIntegers},
    {Op::Equal, "equal", Elementwise, 2, kValues, R::Bool},
    {Op::NotEqual, "not_equal", Elementwise, 2, kValues, R::Bool},
    {Op::Less, "less", Elementwise, 2, kValues, R::Bool},
    {Op::LessEqual, "less_equal", Elementwise, 2, kValues, R::Bool},
    {Op::MultiplyAdd, "multiply_add", Elementwise, 3, kFloats},
    {Op::Select, "select", Elementwise, 3},
    {Op::Convert, "convert", Elementwise, 1, kValues, R::Given},
    {Op::Bitcast, "bitcast", Elementwise, 1, kIntegers | kFloats, R::Given, 0},
    {Op::ReducePrecision, "reduce_precision", Elementwise, 1, kFloats, R::Same, 8},
    {Op::Real, "real", Elementwise, 1, kInexact, R::RealPart, 0},
    {Op::Imag, "imag", Elementwise, 1, kInexact, R::RealPart, 0},
    {Op::Complex, "complex", Elementwise, 2, kFloats, R::Complex, 0},
    {Op::Reshape, "reshape", Alias},
    {Op::Reinterpret, "reinterpret", Alias},
    {Op::View, "view", Movement},
    {Op::Gather, "gather", Movement},
    {Op::Pad, "pad", Movement},
    {Op::Concatenate, "concatenate", Movement},
    {Op::Reduce, "reduce", Nest},
    {Op::SumProducts, "sum_products", Nest},
    {Op::Cumulate, "cumulate", Nest},
    {Op::Scatter, "scatter", Nest},
    {Op::While, "while", Control},
    {Op::Case, "case", Control},
    {Op::Pieces, "pieces", Control},
    {Op::Once, "once", Control},
    {Op::Barrier, "barrier", Opaque},
    {Op::Dot, "dot", Opaque},
    {Op::Convolution, "convolution", Opaque},
    {Op::Sort, "sort", Opaque},
    {Op::Routine, "routine", Opaque},
    {Op::PerDevice, "per_device", Opaque},
    {Op::CustomCall, "custom_call", Opaque},
    {Op::Collective, "collective", Opaque},
    {Op::HostTransfer, "host_transfer", Opaque},
    {Op::DeviceId, "device_id", Opaque},
});

static_assert([] {
  for (size_t i = 0; i < kOps.size(); ++i) {
    if (static_cast<size_t>(kOps[i].op) != i) return false;
  }
  return true;
}());

}  // namespace

const OpInfo& info(Op op) { return kOps[static_cast<size_t>(op)]; }

}  // namespace nybble::ir
