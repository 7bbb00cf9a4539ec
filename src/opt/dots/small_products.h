// Which products are generated code. There they need no call and no packing, fuse with the ops
// around them, and let a loop stay one kernel. The library wins once it can reuse its registers.
#pragma once

#include "opt/dots/space.h"

namespace nybble::opt::dots {

// This fixes the order of the sums, so it follows from the program alone.
bool suits_fusion(const Space& space);

// Whether an array is computed element by element from low-bit data of about its size.
bool comes_from_low_bits(ir::Value array);

}  // namespace nybble::opt::dots
