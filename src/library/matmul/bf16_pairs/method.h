// "bf16 pairs": bf16 on both sides, where one instruction adds two products to each f32 sum. It
// wins from a few rows on.
#pragma once

#include "library/matmul/method.h"

namespace nybble::library {

// Null where it does not apply.
std::unique_ptr<Method> bf16_pair_method(const MatmulSpec& spec);

}  // namespace nybble::library
