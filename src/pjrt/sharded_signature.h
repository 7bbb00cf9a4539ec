#pragma once

#include <string>

#include "ir/program.h"

namespace nybble::pjrt {

// An MLIR module with a placed program's signature on one device, and its shardings. This is how
// a host learns what they are.
// Its one op carries `text` as a string, for people to read.
std::string sharded_signature(const ir::Program& program, std::string_view text);

}  // namespace nybble::pjrt
