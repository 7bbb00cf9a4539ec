#pragma once

#include <optional>

#include "ir/builder.h"

namespace nybble::opt::dots {

// An array whose every element is table[its code].
struct Lookup {
  ir::Value codes;  // Of 4 bits, and as many as the array's elements.
  ir::Value table;  // f32[16], in the order of the codes' bits.
};

// Succeeds for any function of one 4-bit array, element by element: NF4's `table[codes]`, say.
std::optional<Lookup> as_lookup(ir::Builder& builder, ir::Value array);

}  // namespace nybble::opt::dots
