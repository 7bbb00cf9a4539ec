#pragma once

#include <string>

#include "ir/program.h"

namespace nybble::pjrt {

// An MLIR module with a placed program's signature on one device, and its shardings. This is how
// a host learns what they are.
// Its one op carries `text` as a string, for people to read.
std::string sharded_signature(const ir::Program& program, std::string_view text);

// A line in XLA's syntax for each port, or nothing unless they have shardings.
std::string sharding_lines(const std::vector<ir::Port>& ports);
// Reads the first of such lines, and removes it.
ir::Sharding take_sharding_line(std::string_view& lines, int rank, const ir::Grid& grid);

}  // namespace nybble::pjrt
