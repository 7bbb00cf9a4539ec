// The one way in which arrays move between processes: each is sent the parts of its new boxes that
// it lacks. Gathers, all-to-alls, permutations, halos and the halves of a sum are all cases of it.
#pragma once

#include "spmd/processes/cluster.h"

namespace nybble::spmd {

struct Traffic {
  int64_t messages = 0;
  int64_t bytes = 0;
};

// Whether any process lacks a part of its new boxes.
bool crosses(const Layout& from, const Layout& to);

class Transit {
 public:
  // Sends. Any work between this and arrive() overlaps with the transfer.
  Transit(ir::Builder& builder, Cluster& cluster, const Holding& from, const Layout& to);

  Traffic incoming() const;
  // Receives, once. For each place of this process: the terms of its box, in order.
  std::vector<ir::Values> arrive(ir::Builder& builder);

 private:
  struct Part {
    Box box;
    int64_t term;
    ir::Value value;  // Null until it has been received.
  };

  const Layout* to_;
  int64_t own_rank_;
  int64_t terms_;
  ElementType type_;
  ir::ReceiveAttrs receive_{};
  std::vector<Shape> received_shapes_;
  std::vector<std::vector<Part>> parts_;  // Of each place of this process.
};

}  // namespace nybble::spmd
