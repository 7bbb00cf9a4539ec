#pragma once

#include <vector>

#include "kernel/nest/elements.h"

namespace nybble::kernel {

// The running totals of a Reduce, SumProducts or Cumulate.
class Accumulator {
 public:
  // With `across_lanes`, the lanes are parts of one total rather than separate totals.
  Accumulator(Builder& builder, const ir::Node& node, Elements& elements, int lanes,
              bool across_lanes);

  // Takes the node's sources for the first `lanes` lanes, and returns their new totals.
  std::vector<Reg> add(const std::vector<Reg>& sources, int lanes);
  std::vector<Reg> totals();

 private:
  using Regs = std::vector<Reg>;

  Regs current();
  Regs merge(Regs a, const Regs& b);
  Regs lanes_of(Regs values, int first, int count);

  Builder& builder_;
  const ir::Node& node_;
  int lanes_;
  bool across_lanes_;
  Regs variables_;
  Regs withheld_;  // The initial values, if they are to be combined at the end.
};

}  // namespace nybble::kernel
