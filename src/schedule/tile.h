// Kernels that work row by row on large arrays, as those of a softmax or a layer norm do, are run
// a few rows at a time. Each finds the rows in cache, and what passes only between them is never
// stored whole. Batched products join in, so attention holds the scores of one head at a time.
#pragma once

#include "schedule/schedule.h"

namespace nybble::schedule {

// Replaces runs of such tasks by Tiled ones. Lifetimes are not planned yet.
void tile_chains(Schedule& schedule, const Machine& machine);

// Whether each tile has finished with its part of the input when it writes that of the output, and
// no tile reads another's part.
bool chain_may_replace(const ScheduledTask& chain, ir::Value input, ir::Value output);

}  // namespace nybble::schedule
