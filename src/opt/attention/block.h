// The passes over the keys for one block of queries. Each reduction ends a pass, and scores that a
// later pass wants are stored for this block alone.
#pragma once

#include "opt/attention/masks.h"
#include "opt/attention/tile.h"

namespace nybble::opt::attention {

// With masks, a tile has these for its block: the chunks, with those that count first, and the
// number of those.
enum Extra : uint8_t { kChunkOrder, kLiveChunks };

class BlockBuilder {
 public:
  BlockBuilder(const Sweep& sweep, const Tiling& tiling, const Masks& masks);

  // What a strand carries from block to block: the totals of outlets over the queries, null for
  // other outlets and before the first of them, and then the room for scores.
  ir::Values start(ir::Builder& builder, ir::Value piece) const;
  // Gives that state again, with this block's part of each other outlet in its place.
  ir::Values build(Tile& tile, ir::Values state) const;

  // Of a block, or of all the keys: the lines, and the features if it has any.
  Shape shape_of(const Outlet& outlet) const;

 private:
  int pass_of(const Outlet& outlet) const;
  void load_block(Tile& tile, int pass) const;
  ir::Value part_of(Tile& tile, const Outlet& outlet) const;
  ir::Value add_part(Tile& tile, const Outlet& outlet, ir::Value total) const;
  void visit_chunk(Tile& tile, int pass, ir::Values& state) const;
  ir::Value needs_more_chunks(Tile& tile, ir::Value visited, const ir::Values& state) const;
  void loop_over_chunks(Tile& tile, int pass, ir::Values& state) const;
  ir::Value finish(Tile& tile, const Outlet& outlet, ir::Value total) const;

  const Sweep& sweep_;
  const Tiling& tiling_;
  const Masks& masks_;
  int passes_ = 0;
  std::vector<int> stored_terms_;
};

}  // namespace nybble::opt::attention
