#include "kernel/code/code.h"

#include <algorithm>
#include <string_view>

#include "base/arithmetic.h"

namespace nybble::kernel {
namespace {

// In the order of Prim.
// clang-format off
constexpr auto kPrimNames = std::to_array<std::string_view>({
    "constant", "argument", "begin", "end", "lanes", "splat", "extract", "insert",
    "add", "sub", "mul", "div", "rem", "div_unsigned", "rem_unsigned", "min", "max",
    "fma", "sqrt", "floor", "ceil", "trunc", "round_even",
    "and", "or", "xor", "shl", "shr_signed", "shr_unsigned", "popcount", "count_leading_zeros",
    "equal", "not_equal", "less", "less_equal", "less_unsigned", "select", "any",
    "convert", "convert_unsigned", "bitcast", "half_to_float", "float_to_half", "call",
    "load", "gather", "store", "call_out",
    "variable", "get", "set", "loop", "repeat", "exit_unless", "if", "close",
});
// clang-format on
static_assert(kPrimNames.size() == static_cast<size_t>(Prim::Close) + 1);

constexpr auto kTypeNames = std::to_array<std::string_view>({"mask", "i32", "i64", "f32", "f64"});

int64_t origin() { return reinterpret_cast<int64_t>(origin); }

}  // namespace

int64_t name_of(LaneFunction function) { return reinterpret_cast<int64_t>(function) - origin(); }

LaneFunction lane_function(int64_t name) { return reinterpret_cast<LaneFunction>(origin() + name); }

uint64_t hash(const Instruction& instruction) {
  uint64_t seed = static_cast<uint64_t>(instruction.prim) << 16 |
                  static_cast<uint64_t>(instruction.type) << 8 | instruction.lanes;
  for (const int32_t operand : instruction.operands) seed = hash_combine(seed, operand);
  return hash_combine(hash_combine(seed, instruction.immediate), instruction.step);
}

int compared_bits(const Code& code, int32_t mask) {
  while (code[mask].type == Type::Mask && code[mask].operands[0] != kNone)
    mask = code[mask].operands[0];
  return std::max(bit_width(code[mask].type), 32);
}

std::string to_string(const Code& code) {
  std::string text;
  int depth = 1;
  for (size_t id = 0; id < code.size(); ++id) {
    const auto& [prim, type, lanes, width, operands, immediate, step] = code[id];
    if (prim == Prim::Close) --depth;
    text.append(2 * static_cast<size_t>(depth), ' ');
    text += fmt::format("${} {}x{} = {}", id, kTypeNames[static_cast<int>(type)], lanes,
                        kPrimNames[static_cast<int>(prim)]);
    for (const int32_t operand : operands) {
      if (operand != kNone) text += fmt::format(" ${}", operand);
    }
    if (immediate != 0 || prim == Prim::Constant) text += fmt::format(" {:#x}", immediate);
    if (width != 0) text += fmt::format(" width={}", width);
    if (step != 0) text += fmt::format(" step={}", step);
    text += '\n';
    if (prim == Prim::Loop || prim == Prim::Repeat || prim == Prim::If) ++depth;
  }
  return text;
}

}  // namespace nybble::kernel
