// A processor overlaps the steps of a loop only as far as it can look ahead, which is not far
// enough for the long chains of exp or of a hash. This cuts such a body into stages with short
// chains. Each stage is a loop over a few steps, and leaves its values on the stack for the next.
// No bit changes.
#pragma once

#include "kernel/code/code.h"

namespace nybble::kernel {

// The Argument that staged code uses for the address of kStackBytes of its own.
constexpr int64_t kStackArgument = -1;
constexpr int64_t kStackBytes = 16 << 10;

Code stage_loops(const Code& code);

}  // namespace nybble::kernel
