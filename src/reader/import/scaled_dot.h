// Operands of a dot that are stored in blocks with scales, or sparsely.
#pragma once

#include "reader/import/site.h"

namespace nybble::reader {

// The two arrays that a dot_general multiplies, once its block_scaling_config and sparsity_config
// are applied.
ir::Values dense_dot_operands(const Site& site);

}  // namespace nybble::reader
