#pragma once

#include <span>
#include <vector>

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
