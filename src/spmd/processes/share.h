// Divides the work of one op between the processes. Views and elementwise ops need none of this:
// each process makes the box that it is to hold.
#pragma once

#include "spmd/processes/cluster.h"
#include "spmd/processes/local_op.h"

namespace nybble::spmd {

struct Share {
  // No process has more than one place in any of these.
  std::vector<const Layout*> operands;
  std::vector<const Layout*> results;
  LocalOp::Build build;  // Null if this process has no part.
  // Whether an operand moves only because no rule says how to cut the op as it lies.
  bool lacks_rule = false;
};

// `homes` are the cuts of the operands, then those of the results. Of the divisions that these
// suggest, it picks the one that moves the least.
Share share_of(const ir::Node& node, const std::vector<Cuts>& homes, Cluster& cluster);

}  // namespace nybble::spmd
