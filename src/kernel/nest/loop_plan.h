// Decides how a nest's loops run: their order, the axis that fills vectors, and how threads share
// them. The order of a sum depends on neither the machine nor the tier, so no result does.
#pragma once

#include <vector>

#include "base/machine.h"
#include "kernel/nest/fusion.h"
#include "kernel/nest/survey.h"

namespace nybble::kernel {

struct LoopPlan {
  std::vector<LoopAxis> axes;
  std::vector<int> order;  // Outermost first.
  int vector_axis = kNone;
  int lanes = 1;
  // The running totals, if the vector axis is summed. A wider vector enters them piece by piece.
  int summed_lanes = 1;
  // The last vector is moved back to end with the axis, which saves a second copy of the body.
  // Some elements are then computed twice, so nothing may be updated in place.
  bool overlaps_tail = false;
  // A stretch of the vector axis in which no pad or concatenation changes operand, if it is worth a
  // second copy of the body, without the masks.
  int64_t interior_begin = 0;
  int64_t interior_end = 0;
  // How a scatter whose places come from data takes the lanes of a trip.
  enum class Updates : uint8_t {
    Together,
    ByLane,  // It computes them and their places in vectors, and then makes them one by one.
    // As scalars, from kStreams parts of the trip in turn. Neighbours often go to one place, as in
    // a sparse matrix, and each would wait for the last.
    Interleaved,
  };
  static constexpr int kStreams = 4;
  Updates updates = Updates::Together;
  // Each step of a sum or a scatter serves `jam` places of this axis, so that no total waits for
  // its last step.
  int jam_axis = kNone;
  int jam = 1;
  int unrolled_levels = 0;  // The innermost loops, written out.
  // For each loop, the trips in its nested blocks, smallest first. Each block of a sum has a total
  // of its own, so no total takes many roundings and the error grows as the length's logarithm.
  std::vector<Dims> blocks;
  // A scatter that spills has one loop with blocks, and spills after each.
  AxisSet meeting_axes = 0;

  bool meets_along(int axis) const { return (meeting_axes >> axis & 1) != 0; }

  // The outermost loops, whose iterations together are the units that a call's range counts.
  int shared_levels = 0;
  int64_t units = 1;

  double native_ns = 0;  // Estimates for one thread.
  double interpreted_ns = 0;

  // The inputs that are read only at the element that is being written.
  std::vector<bool> read_in_step;
  // For each input and then each output, a number n such that the k-th of n equal parts of the
  // work touches only the k-th of n equal parts of the array. Every divisor of it is one too.
  std::vector<int64_t> partitions;

  // The places of an axis that one iteration covers.
  int step(int axis) const { return axis == vector_axis ? lanes : axis == jam_axis ? jam : 1; }
  // The iterations of a loop, a partial one included.
  int64_t trips(int axis) const;
};

LoopPlan plan_loops(const Fusion& fusion, const Nest& nest, const Machine& machine);

}  // namespace nybble::kernel
