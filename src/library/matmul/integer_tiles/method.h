// Multiplies weights that are small integers as integers. Each block of 32 activations is put in
// fixed point: with 24 bits, whose bytes ("limbs") meet the weights in turn, or with 8 if the user
// allows that. Weights are unpacked from words a few columns at a time or, for a few rows, in
// `spans` of one column.
//
// With 24 bits it wins until floats can spread their decoding over many rows. With 8 it always
// does.
#pragma once

#include "library/matmul/method.h"

namespace nybble::library {

// Null where it does not apply.
std::unique_ptr<Method> integer_tile_method(const MatmulSpec& spec);

}  // namespace nybble::library
