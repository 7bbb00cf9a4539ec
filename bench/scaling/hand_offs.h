#pragma once

#include "scaling/replay.h"

namespace nybble::scaling {

// Between two cores of this machine, through a real pool.
HandOffs measure_hand_offs();

}  // namespace nybble::scaling
