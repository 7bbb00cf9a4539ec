// Where the arrays of a Tiled task are.
#pragma once

#include "schedule/schedule.h"

namespace nybble::schedule {

// Of a stage's input or, counting on, its output. See ir::Cut.
int64_t partition_of(const ScheduledTask& stage, size_t array);

// Whether a stage is a kernel that runs a strip at a time.
inline bool takes_strips(const ScheduledTask& stage) { return stage.fusion && !stage.is_epilogue; }

// Sets the temporaries and the scratch of a chain whose tiles are decided.
void place_temporaries(ScheduledTask& chain);

// Whether each tile has finished with its part of the input when it writes that of the output, and
// no tile reads another's part.
bool chain_may_replace(const ScheduledTask& chain, ir::Value input, ir::Value output);

}  // namespace nybble::schedule
