// The layouts that a program asks for its arguments and results. Ours are dense and row-major, so
// any other is refused.
#pragma once

#include "reader/attribute.h"

namespace nybble::reader {

// `mode` is empty, "default", "auto", or a layout in XLA's syntax such as {1,0:E(4)}.
void check_layout_mode(std::string_view mode, const Shape& shape);
// What a module that came from XLA's HLO says instead.
void check_entry_layouts(const Dictionary& module_attributes);

}  // namespace nybble::reader
