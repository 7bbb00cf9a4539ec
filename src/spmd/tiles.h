// Cutting tiles out of arrays, and joining them.
#pragma once

#include "ir/sharding.h"

namespace nybble::spmd {

// A block of x, taken from one operand if x is a concatenation.
ir::Value block_of(ir::Builder& builder, ir::Value x, Dims start, const Dims& dims);
// A part of an unreduced array that adds nothing to the part x.
ir::Value spare_part(ir::Builder& builder, ir::Value x, const ir::Sharding& sharding);
// From one value for each tile, in the order of Sharding::tiles().
ir::Value join_tiles(ir::Builder& builder, std::span<const ir::Value> tiles,
                     const ir::Sharding& sharding, size_t axis = 0);

}  // namespace nybble::spmd
