#pragma once

namespace nybble::kernel {

// What decides between ways of computing the same bits.
struct Processor {
  int vector_bits = 128;
  bool has_mask_registers = false;
  bool has_fast_gather = false;
  // The other vector instructions that run in the time of one division. 0 if there is no FMA.
  int f32_division_cost = 0;
  int f64_division_cost = 0;
  // On Arm, LLVM turns a choice between floats into fmaxnm, which differs for a signalling NaN.
  bool selects_bits = false;
};

}  // namespace nybble::kernel
