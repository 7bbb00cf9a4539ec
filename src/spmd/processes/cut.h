// Cuts a program over sharded arrays between processes. Each builds only its own share, in which
// its devices' tiles are put together, so that all of its cores work on every op.
#pragma once

#include "spmd/propagation/propagate.h"

namespace nybble::spmd {

struct CutProgram {
  // Its parameters and results are the tiles of this process's first device, then of its second,
  // and so on.
  ir::Region main;
  bool moves_arrays;  // On any process. Per-device bodies may exchange more.
};

// The grid has one replica, and every port has a sharding.
CutProgram cut_between_processes(const ir::Program& program, const ir::Grid& grid,
                                 Propagated& propagated, bool explains);

}  // namespace nybble::spmd
