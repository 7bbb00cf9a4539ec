#pragma once

#include <optional>

#include "ir/builder.h"

namespace nybble::opt::dots {

// An array whose every element is table[its code].
struct Lookup {
  ir::Value codes;  // As many as the array's elements.
  ir::Value table;  // An f32 for each code, in the order of the codes' bits.
};

// Succeeds for any function of one array of codes, element by element: NF4's `table[codes]`, say.
// Their width must be that of a format with a table.
std::optional<Lookup> as_lookup(ir::Builder& builder, ir::Value array);

}  // namespace nybble::opt::dots
