// "narrow rows": a few rows against numbers of 8 or 16 bits that have no scales of their own, such
// as a cache of keys and values. They are decoded in registers, once for up to four rows. It wins
// over planes with more than one row, or where the product is small.
#pragma once

#include "library/matmul/method.h"

namespace nybble::library {

// Null where it does not apply.
std::unique_ptr<Method> narrow_row_method(const MatmulSpec& spec);

}  // namespace nybble::library
