// Kernel code holds every small integer in 32 bits, which keeps its lowerings and the interpreter
// simple. This finds the values for which lanes of 8 or 16 bits give the same stores: those that
// fit, and those of which only the low bits are ever used.
#pragma once

#include <vector>

#include "kernel/code/code.h"

namespace nybble::kernel {

struct LaneWidth {
  // What its I32 operands are brought to, and whether they are then compared, divided or shifted
  // as unsigned.
  int operand_bits = 32;
  bool operands_unsigned = false;
  // What an I32 result is cut to. If that is less than its users need, it extends to the value.
  int bits = 32;
  bool is_signed = false;
  int32_t same_as = kNone;  // If set, it is the low bits of that instruction.
};

// For each instruction. Empty for a kernel that would gain nothing, such as one with floats.
std::vector<LaneWidth> find_narrow_lanes(const Code& code);

}  // namespace nybble::kernel
