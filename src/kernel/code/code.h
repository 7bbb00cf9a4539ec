// The kernel IR: structured loops over explicit vectors. Lane counts, fused multiply-adds and the
// order of every sum are fixed here, so the interpreter and native code give the same bits.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "base/function_ref.h"

namespace nybble::kernel {

// Addresses are I64.
enum class Type : uint8_t { Mask, I32, I64, F32, F64 };

constexpr int kMaxLanes = 64;

constexpr bool is_float(Type type) { return type == Type::F32 || type == Type::F64; }
constexpr int bit_width(Type type) {
  if (type == Type::Mask) return 1;
  return type == Type::I64 || type == Type::F64 ? 64 : 32;
}

// Precompiled code for the rare, slow case of a math function. It must be pure.
using LaneFunction = double (*)(double, double);
// Code names one by its distance from a fixed place in this binary, which no process changes.
int64_t name_of(LaneFunction function);
LaneFunction lane_function(int64_t name);

// A kernel's way of having its caller do something. It must not throw.
using CallOut = FunctionRef<int64_t(int64_t)>;

// clang-format off
enum class Prim : uint8_t {
  Constant,  // immediate: the bits of every lane.
  Argument,  // immediate: which address of the call.
  Begin, End,  // The range of work units of the call.
  Lanes,     // 0, 1, 2, ...
  Splat,
  Extract,   // Lane i is lane (immediate + i * step) of a.
  Insert,    // a, with its lanes from `immediate` on replaced by b.

  // Integers wrap. The divisor of an integer division is not 0, and it does not overflow.
  Add, Sub, Mul, Div, Rem, DivUnsigned, RemUnsigned,
  Min, Max,  // a < b ? a : b and a > b ? a : b. Integers are signed.
  Fma, Sqrt, Floor, Ceil, Trunc, RoundEven,
  // Logic applies to masks too. A shift amount is below the width.
  And, Or, Xor, Shl, ShrSigned, ShrUnsigned, Popcount, CountLeadingZeros,
  Equal, NotEqual, Less, LessEqual, LessUnsigned,  // Only NotEqual holds for a NaN.
  Select,
  Any,       // Whether any lane of a mask is set.
  // Integers are signed in Convert, and a mask is 0 or 1. A float that does not fit its integer
  // type gives an unspecified value.
  Convert, ConvertUnsigned,
  Bitcast,
  HalfToFloat, FloatToHalf,  // Between F32 and the bits of an f16 in an I32.
  Call,      // immediate: names a LaneFunction, for each lane of F64 a and b.

  // Memory holds `width` bits a lane; narrow integers are zero-extended or truncated.
  Load,      // From address a, lanes `step` elements apart. Lanes outside mask b, if any, are 0.
  Gather,    // From address a at element indices b.
  Store,     // b to address a, lanes `step` elements apart.
  CallOut,   // Calls the CallOut at address a with b. It may read and write any memory.

  Variable,  // A mutable register.
  Get, Set,
  Loop,      // Its body runs for a <= i < b, and the instruction's value is i. See kUnfenced.
  Repeat,    // Its body runs until an Exit.
  ExitUnless,  // Leaves the Repeat whose body holds it.
  If,        // immediate: its Odds.
  Close,     // Ends the innermost Loop, Repeat or If.
};
// clang-format on

enum class Odds : uint8_t { Even, Likely, Rare };

constexpr int kNone = -1;
// The immediate of a Loop whose loads need see none of its stores.
constexpr int64_t kUnfenced = 1;

struct Instruction {
  Prim prim = Prim::Constant;
  Type type = Type::I64;
  uint8_t lanes = 1;
  uint8_t width = 0;
  std::array<int32_t, 3> operands = {kNone, kNone, kNone};  // Positions of earlier instructions.
  int64_t immediate = 0;
  int64_t step = 0;

  bool operator==(const Instruction&) const = default;
};

uint64_t hash(const Instruction& instruction);

using Code = std::vector<Instruction>;

// The width of the numbers that a mask was made from: 32 or 64.
int compared_bits(const Code& code, int32_t mask);

// Every kernel has this signature.
using Entry = void (*)(std::byte* const* arguments, int64_t begin, int64_t end);

std::string to_string(const Code& code);

}  // namespace nybble::kernel
