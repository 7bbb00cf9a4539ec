// One spelling for the ops of every version and dialect, so that one importer serves them all.
//
// Names are StableHLO's: vhlo.add_v1 and mhlo.add become stablehlo.add, and every terminator
// becomes `return`. Attributes are flat, as in VHLO: the fields of dimension_numbers and the like
// are attributes of the op, and channel_handle becomes channel_id and channel_type.
#pragma once

#include <string_view>

#include "reader/module.h"

namespace nybble::reader {

// A VHLO op of a version that we do not know keeps its name.
std::string_view normalize_name(std::string_view name, Module& module);

void normalize_attributes(Operation& op);

// Splits off the first word of a list that spaces separate.
std::string_view next_word(std::string_view& words);

}  // namespace nybble::reader
