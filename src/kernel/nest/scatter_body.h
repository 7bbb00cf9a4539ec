// The code of a scatter for one point of its nest, or one vector of points.
#pragma once

#include <span>

#include "kernel/nest/elements.h"
#include "kernel/nest/loop_plan.h"

namespace nybble::kernel {

class ScatterBody {
 public:
  ScatterBody(Builder& builder, IndexSpace& space, int lanes,
              const std::unordered_map<int, Place>& inputs, const Nest& nest,
              std::span<Place> targets)
      : builder_(builder),
        space_(space),
        lanes_(lanes),
        elements_(builder, space, lanes, inputs),
        node_(*nest.folds[0].node),
        dims_(nest.dims),
        targets_(targets) {}

  void update(const Index& flat, LoopPlan::Updates updates);
  // Moves the total that the point would update to a place in the second target.
  void spill(const Index& flat, const Index& place);

 private:
  struct Destination {
    Index position;
    Reg is_valid;
  };

  Destination destination_of(const Index& flat);
  void update_by_lane(const Destination& to, const std::vector<Reg>& values);
  void combine(Addressing& addressing, const Index& position, std::vector<Reg> values);

  Builder& builder_;
  IndexSpace& space_;
  int lanes_;
  Elements elements_;
  const ir::Node& node_;
  const Dims& dims_;
  std::span<Place> targets_;
};

}  // namespace nybble::kernel
