// Finds a sharding for every array of a program, from its ports and annotations, forwards and
// backwards. Shardings decide where arrays lie, never what is computed.
#pragma once

#include <map>
#include <memory>

#include "ir/program.h"
#include "spmd/propagation/split_table.h"

namespace nybble::spmd {

// Constants, iotas and scalars, repeated or rearranged. Each user makes the part that it needs, so
// sharing one ties no users together.
bool is_literal(ir::Value value);

// One use of a graph: a region may have several.
struct Scope {
  // Of a node's regions, or of its per-device body.
  const Scope& inner(const ir::Node& node, size_t region = 0) const {
    return regions.at(node.id)[region];
  }

  const ir::Graph* graph;
  int first_array;
  std::map<int, std::vector<Scope>> regions;
};

class Propagated {
 public:
  // The program outlives this. Its parameters all have shardings.
  explicit Propagated(const ir::Program& program);

  const Scope& main() const { return main_; }
  SplitTable& splits() { return splits_; }
  // Within a per-device body, only the cuts along automatic mesh axes. They need not be even.
  const Cuts& cuts(const Scope& scope, ir::Value value) const {
    return cuts_[scope.first_array + value.id()];
  }
  // As much of those as a host can name: equal tiles, along whole mesh axes.
  ir::Sharding sharding(const Scope& scope, ir::Value value) {
    return nameable(cuts(scope, value), value.dims());
  }
  ir::Sharding result_sharding(size_t index);

 private:
  ir::Sharding nameable(Cuts cuts, const Dims& dims);
  SplitId nameable(SplitId cut, int64_t size);

  SplitTable splits_;
  Scope main_;
  int first_result_;
  int named_splits_;  // The first in the table come from the program itself.
  std::vector<Cuts> cuts_;
};

}  // namespace nybble::spmd
