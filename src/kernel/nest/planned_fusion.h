#pragma once

#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "kernel/code/code.h"
#include "kernel/nest/addressing.h"
#include "kernel/nest/fusion.h"
#include "kernel/nest/loop_plan.h"

namespace nybble::kernel {

// A kernel whose arguments are a fusion's inputs and then its outputs.
struct FusedCode {
  Code code;
  int64_t units = 1;
  double native_ns = 0;
  double interpreted_ns = 0;
};

// Counts the vectors of a nest whose innermost loop has this extent.
struct VectorUnits {
  int64_t extent = 1;
  int64_t lanes = 1;

  int64_t before(int64_t element) const {
    return element / extent * ceil_div(extent, lanes) + ceil_div(element % extent, lanes);
  }
};

// A kernel for a ResultTile. Its range is the first run, and it has two more arguments: the number
// of runs, and their stride.
struct TileCode {
  FusedCode fused;
  VectorUnits units;
};

// A fusion with its loops decided.
class PlannedFusion {
 public:
  PlannedFusion(Fusion fusion, const Machine& machine);

  const Fusion& fusion() const { return fusion_; }
  bool is_scatter() const { return nests_[0].has(ir::Op::Scatter); }
  // Whether the output may be written over the input while that is being read.
  bool may_replace(int input, int output) const;
  double native_ns() const;
  double interpreted_ns() const;

  // LoopPlan::partitions, for an input or an output.
  int64_t partition(size_t array) const;

  // One kernel whose units divide into `rows`, which must divide the partition of its outputs.
  FusedCode generate_tiled(int64_t rows) const;
  // Plans it for the tiles of a product, which is that input. False if it needs more of the product
  // at a time, or in another order.
  bool follow_tiles(size_t input, int64_t line_length);
  TileCode generate_for_tiles() const;
  // The kernels to run in turn.
  std::vector<FusedCode> generate() const;
  // All of the work, on one thread, as a part of a larger kernel.
  void emit(Builder& builder, std::span<const Place> inputs, std::span<Place> outputs) const;

 private:
  Fusion fusion_;
  std::vector<Nest> nests_;
  std::vector<LoopPlan> plans_;
};

}  // namespace nybble::kernel
