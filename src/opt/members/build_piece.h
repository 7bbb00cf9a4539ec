#pragma once

#include "ir/builder.h"
#include "opt/members/demands.h"

namespace nybble::opt {

// The loop as an Op::Pieces. Each of its results must have been demanded.
ir::Values build_pieces(ir::Builder& builder, const ir::Values& operands, const Demands& demands,
                        const Cutting& cutting);

}  // namespace nybble::opt
