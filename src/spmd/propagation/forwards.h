#pragma once

#include "ir/program.h"

namespace nybble::spmd {

// Executables of formats 1 and 2 do not record the shardings of their results, but their hosts
// may have. This gives the open results those that they were compiled with, so it must not change.
void shard_results_forwards(ir::Program& program);

}  // namespace nybble::spmd
