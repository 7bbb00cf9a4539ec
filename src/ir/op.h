// The ops of the IR. StableHLO's hundred-odd ops are imported as combinations of these.
// Arrays are dense and row-major; "flat" means a position in that order.
#pragma once

#include <cstdint>
#include <string_view>

namespace nybble::ir {

// clang-format off
enum class Op : uint8_t {
  Parameter,
  Constant,     // ConstantAttrs
  Iota,         // Rank 1: 0, 1, 2, ... as I32 or I64.

  // Elementwise, with StableHLO's semantics. All operands have the dimensions of the result.
  Abs, Negate, Sign, Not, Popcount, CountLeadingZeros,
  Floor, Ceil, RoundEven, RoundAway, IsFinite,
  Sqrt, Rsqrt, Cbrt, Exp, Exp2, Expm1, Log, Log2, Log1p, Logistic, Tanh, Sin, Cos, Tan,
  Erf, Erfc, ErfInv,
  ExpWeight,        // Exp of an operand up to 0. A result that would be subnormal may be 0.
  Add, Subtract, Multiply, Divide, Remainder, Power, Atan2, Maximum, Minimum,
  And, Or, Xor, ShiftLeft, ShiftRightArithmetic, ShiftRightLogical,
  Equal, NotEqual, Less, LessEqual,
  MultiplyAdd,      // a * b + c, rounded once.
  Select,
  Convert,
  Bitcast,          // Between types of one width, neither bool nor complex. FP6 pairs with U8.
  ReducePrecision,  // ReducePrecisionAttrs
  Real, Imag, Complex,

  Reshape,      // The same elements under other dimensions.
  Reinterpret,  // The same bits under another shape and type. Neither side is bool.
  View,         // ViewAttrs
  Gather,       // GatherAttrs. Operands: source, indices...
  Pad,          // PadAttrs. Operands: source, a scalar.
  Concatenate,  // AxisAttrs

  Reduce,       // ReduceAttrs. Operands: N inputs, N scalars. Region: 2N scalars to N.
  SumProducts,  // ReduceAttrs. The sum of a * b over the axes, with fused multiply-adds.
  Cumulate,     // CumulateAttrs. Operands and region as Reduce; inclusive running results.
  Scatter,      // ScatterAttrs. Operands: N targets, N updates, indices... Region as Reduce, or
                // none to overwrite.

  While,        // Regions: condition and body. Each takes every operand. The body gives new values
                // for the first operands, which are the results; the others are invariant.
  Case,         // Operands: an I32 scalar, arguments... Each region takes every argument. An index
                // out of range picks the last.
  Pieces,       // PiecesAttrs. Its region runs for each piece of some independent members.
  Once,         // The results of a pure region with no parameters, which may be kept between runs.

  Barrier,      // Gives its operands back, once all are in memory. Nothing merges across it.

  // Passes replace these by routines or by the ops above.
  Dot,          // DotAttrs
  Convolution,  // ConvolutionAttrs
  Sort,         // SortAttrs. Region: 2N scalars (a0, b0, a1, b1, ...) to a bool.

  Routine,      // RoutineAttrs: precompiled code that is a pure function of its operands.

  // The runtime serves these.
  PerDevice, CustomCall, Collective, HostTransfer, DeviceId,
};
// clang-format on

enum class OpKind : uint8_t {
  Source,       // Has no operands.
  Elementwise,  // Each result element depends on the operand elements at its position.
  Alias,        // Moves nothing.
  Movement,     // Each result element is a copy of one operand element.
  Nest,         // Has a loop nest of its own, into which its producers fuse.
  Control,
  Opaque,  // Reads and writes whole arrays in memory.
};

// Sets of TypeKind.
enum TypeSet : uint8_t {
  kBools = 1,
  kIntegers = 2 | 4,
  kFloats = 8,
  kComplexes = 16,
  kAnyType = 63,
};

// How the result type of an elementwise op follows from its last operand.
enum class ResultRule : uint8_t { Same, Bool, RealPart, Complex, Given };

struct OpInfo {
  Op op;
  std::string_view name;
  OpKind kind;
  // For elementwise ops:
  int arity = 0;
  uint8_t accepts = kAnyType;
  ResultRule result = ResultRule::Same;
  int cost = 1;  // Roughly, in vector instructions.
};

const OpInfo& info(Op op);

}  // namespace nybble::ir
