// Floats multiply about twice as fast as 32-bit integers, and are exact while a sum stays within
// 2^24. So small integers are multiplied as floats, a part of the depth at a time.
// It wins when both operands have up to 8 bits, unless the depth is so short that converting the
// sums is most of the work.
#pragma once

#include "library/matmul/method.h"

namespace nybble::library {

// Null where it does not apply.
std::unique_ptr<Method> small_integer_method(const MatmulSpec& spec);

}  // namespace nybble::library
