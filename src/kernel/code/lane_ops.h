// What each pure primitive computes, in C++. The interpreter runs these, and the builder folds
// constants with them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernel/code/code.h"

namespace nybble::kernel {

// Registers have room for a whole number of chunks. A mask lane is an int32_t, 0 or -1.
constexpr int kLaneChunk = 8;
constexpr int lane_bytes(Type type) { return bit_width(type) == 64 ? 8 : 4; }

using LaneOp = void (*)(void* result, const void* a, const void* b, const void* c, int lanes);

// For the primitives from Add to FloatToHalf, but Any. `operand` is the type of the last operand.
LaneOp lane_op(Prim prim, Type result, Type operand, int lanes);

float half_to_float(uint32_t bits);
uint32_t float_to_half(float value);

}  // namespace nybble::kernel
