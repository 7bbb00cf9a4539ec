// One instruction of a kernel, as it becomes quick code.
#pragma once

#include "kernel/quick/values.h"

namespace nybble::kernel::quick {

struct Site : Instruction {
  const Code& code;
  Assembler& out;
  Values& values;
  int id;

  const Instruction& operand(int position) const { return code[operands[position]]; }
  bool is_64() const { return lane_bytes(type) == 8; }
  int slices() const { return slices_of(*this); }
  // The 32-bit lanes of an operand that go with a slice of 64-bit ones, in 128 bits.
  Operand half_of(int position, int wide_slice) const;
  // A slice of a mask, with lanes as wide as the result's.
  int mask_for(int position, int slice) const;
};

// Each writes nothing and gives false for an instruction that it does not know.
bool emit_scalar(const Site& site);  // Integers and masks of one lane.
bool emit_lanewise(const Site& site);
bool emit_move(const Site& site);

}  // namespace nybble::kernel::quick
