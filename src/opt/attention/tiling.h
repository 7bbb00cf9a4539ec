// The sizes of a sweep's tiles. Those that fix the order of a sum follow from the shapes alone.
#pragma once

#include "base/arithmetic.h"
#include "base/machine.h"
#include "opt/attention/sweep.h"

namespace nybble::opt::attention {

// Equal parts of an axis. The last is moved back to end with the axis.
struct Parts {
  int64_t total = 1;
  int64_t size = 1;

  int64_t count() const { return ceil_div(total, size); }
  bool overlap() const { return total % size != 0; }
};

struct Tiling {
  Parts blocks;  // Of queries.
  Parts chunks;  // Of keys.
  // The pieces for each place of the outer axes. They take the blocks in turn.
  int64_t strands = 1;
  // In small tiles vectors run along the queries, so that reductions cross no lanes and keys and
  // values are never packed, unless some array that has both axes would then be read with strides.
  bool are_keys_inner = false;

  int64_t blocks_of_strand() const { return ceil_div(blocks.count(), strands); }
  int64_t key_axis() const { return are_keys_inner ? 1 : 0; }
  int64_t query_axis() const { return 1 - key_axis(); }
  // A pair in the order of a tile's axes.
  Dims ordered(int64_t for_queries, int64_t for_keys) const {
    return are_keys_inner ? Dims{for_queries, for_keys} : Dims{for_keys, for_queries};
  }
  Dims tile_dims() const { return ordered(blocks.size, chunks.size); }
};

Tiling choose_tiling(const Sweep& sweep, bool skips_tiles, const Machine& machine);

}  // namespace nybble::opt::attention
