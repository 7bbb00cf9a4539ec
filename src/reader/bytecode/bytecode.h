#pragma once

#include <string_view>

#include "reader/module.h"

namespace nybble::reader::bytecode {

// Reads MLIR bytecode of versions 0 to 6.
void read(std::string_view source, Module& module);

}  // namespace nybble::reader::bytecode
