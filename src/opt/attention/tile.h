// Builds the values of one tile, or of one block of queries, within nested loops.
#pragma once

#include <map>

#include "ir/builder.h"
#include "opt/attention/tiling.h"

namespace nybble::opt::attention {

class Tile {
 public:
  // `arrays` stand for those of the sweep's inputs. They have one inner axis at most.
  Tile(ir::Builder& builder, const Sweep& sweep, const Tiling& tiling, const ir::Values& arrays);

  ir::Builder& builder() const { return *builder_; }
  // Integer arithmetic on an I32, or an array of them.
  ir::Value with(ir::Op op, ir::Value x, int64_t number) const;

  // Takes the place along some outer axes from a number that counts through them.
  void enter(const Dims& outer_axes, ir::Value number);
  void enter_block(ir::Value block);
  void enter_chunk(ir::Value chunk);
  ir::Value block() const { return known_.at({Block, 0}); }
  ir::Value chunk() const { return known_.at({Chunk, 0}); }
  ir::Value first_key() const { return known_.at({Coordinate, sweep_->space.keys}); }

  // With the tile's dimensions.
  ir::Value wide(int term);
  // For a term that has no keys.
  ir::Value row(int term);
  void define(int term, ir::Value value) {
    known_[{sweep_->terms[term].has_keys ? Wide : Row, term}] = value;
  }
  // A product's operand, as [queries or keys, features] or the transpose of that.
  ir::Value matrix(int index, bool is_transposed);
  // `fill` where a tile repeats the queries or the keys of the one before.
  ir::Value without_repeats(ir::Value x, bool of_keys, double fill) const;

  // The callbacks get a tile that knows what this one does, and the carried values.
  ir::Values loop(const ir::Values& carried,
                  FunctionRef<ir::Value(Tile&, const ir::Values&)> condition,
                  FunctionRef<ir::Values(Tile&, const ir::Values&)> body) const;
  // For values of the caller's own that loops should see.
  ir::Value& extra(int number) { return known_[{Extra, number}]; }

 private:
  enum Kind : uint8_t { Array, Coordinate, Block, Chunk, Wide, Row, Matrix, Extra };

  ir::Value read(int input, const Dims& dims, const Dims& strides) const;
  ir::Value read_matrix(int index, const Dims& dims, bool is_transposed) const;
  ir::Value compute(const Term& term, bool is_wide);

  ir::Builder* builder_;
  const Sweep* sweep_;
  const Tiling* tiling_;
  std::map<std::pair<Kind, int64_t>, ir::Value> known_;
};

}  // namespace nybble::opt::attention
