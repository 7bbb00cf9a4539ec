#pragma once

#include <string_view>

#include "ir/program.h"
#include "spmd/sharding_host.h"

namespace nybble::reader {

// Reads the entry function of an MLIR module, bytecode or text, of any StableHLO version.
// The program keeps no reference to `source`.
ir::Program read_program(std::string_view source, const ir::Grid& grid = {},
                         const spmd::ShardingHost* host = nullptr);

}  // namespace nybble::reader
