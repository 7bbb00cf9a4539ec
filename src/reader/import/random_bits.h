// The two counter-based generators of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
// Counters are laid out over the result as XLA does, so that a seed gives the same bits on both.
#pragma once

#include "ir/builder.h"

namespace nybble::reader {

struct RandomBits {
  ir::Value state;
  ir::Value bits;  // U64 if `wide`, else U32.
};

// The state is a U64 vector: the key, and then the counter.
RandomBits threefry_bits(ir::Builder& builder, ir::Value state, const Dims& dims, bool wide);
RandomBits philox_bits(ir::Builder& builder, ir::Value state, const Dims& dims, bool wide);

}  // namespace nybble::reader
