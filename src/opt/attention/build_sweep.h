// A sweep as pieces that threads share: each has one head, and some of its blocks of queries.
#pragma once

#include "base/machine.h"
#include "ir/builder.h"
#include "opt/attention/sweep.h"

namespace nybble::opt::attention {

// `arrays` stand for those of the inputs. Gives a value for each outlet that the sweep gives.
ir::Values build_sweep(ir::Builder& builder, Sweep sweep, ir::Values arrays,
                       const Machine& machine);

}  // namespace nybble::opt::attention
