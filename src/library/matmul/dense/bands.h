// "bands": for an operand that is likely to be zero outside a band, as the weights of image.resize
// are. Each tile sums just the depth over which its part of that is not zero. Where the other
// operand is not finite, zeros matter, and it sums all.
#pragma once

#include "library/matmul/method.h"

namespace nybble::library {

// Null where it does not apply.
std::unique_ptr<Method> band_method(const MatmulSpec& spec);

}  // namespace nybble::library
