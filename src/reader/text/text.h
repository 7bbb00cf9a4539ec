#pragma once

#include <string_view>

#include "reader/module.h"

namespace nybble::reader::text {

// Reads MLIR text, pretty or generic. Messages count its lines from `first_line`.
void read(std::string_view source, int first_line, Module& module);

// Bytecode holds as text what a dialect has no encoding for.
const Attribute* read_attribute(std::string_view source, Module& module);
const Type* read_type(std::string_view source, Module& module);

}  // namespace nybble::reader::text
