// "byte products": int8 or uint8 on both sides, summed exactly in 32 bits. It wins from a few rows
// on.
#pragma once

#include "library/matmul/method.h"

namespace nybble::library {

// Null where it does not apply.
std::unique_ptr<Method> byte_method(const MatmulSpec& spec);

}  // namespace nybble::library
