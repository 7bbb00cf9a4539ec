#pragma once

#include <string_view>

#include "reader/module.h"

namespace nybble::reader::bytecode {

// Reads MLIR bytecode of versions 0 to 6.
void read(std::string_view source, Module& module);

// Whether we know the fields of the attribute #stablehlo.MNEMONIC, and this is not one.
bool lacks_field(std::string_view mnemonic, std::string_view field);

}  // namespace nybble::reader::bytecode
