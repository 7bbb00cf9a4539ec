// "8-bit tiles": many rows against weights of up to 4 bits, with the activations rounded to 8 bits
// so that tiles multiply bytes. It wins over tiles of floats, but only if the user allows that
// rounding.
#pragma once

#include "library/matmul/method.h"

namespace nybble::library {

// Null where it does not apply.
std::unique_ptr<Method> byte_tile_method(const MatmulSpec& spec);

}  // namespace nybble::library
