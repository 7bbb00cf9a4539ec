#pragma once

#include <vector>

#include "kernel/nest/elements.h"

namespace nybble::kernel {

// Whether a Reduce, SumProducts or Cumulate rounds at each step, and may be regrouped so that it
// gathers less error.
bool adds_in_blocks(const ir::Node& node);
// Whether it is a running sum. That carries its rounding error from block to block, so it needs no
// blocks of blocks, and it never falls while its terms are not negative.
bool is_compensated(const ir::Node& node);

// The running totals of a Reduce, SumProducts or Cumulate.
class Accumulator {
 public:
  // With `across_lanes`, the lanes are parts of one total rather than separate totals.
  Accumulator(Builder& builder, const ir::Node& node, Elements& elements, int lanes,
              bool across_lanes);

  // Takes the node's sources for the first `lanes` lanes, or piece by piece if there are more than
  // the totals have. A Cumulate gives its running results.
  std::vector<Reg> add(const std::vector<Reg>& sources, int lanes);
  std::vector<Reg> totals();

  // What is added between these has a total of its own, which then enters the one around it.
  // Blocks nest, and are never empty.
  void open_block();
  void close_block();

 private:
  using Regs = std::vector<Reg>;

  struct Level {
    Regs variables;
    // A combiner of the user's own has no known identity, so its block starts with an element.
    Reg has_started;
    Regs before;  // In a Cumulate, the result just before the block.
  };

  Regs current(const Level& level);
  Regs merge(Regs a, const Regs& b);
  Regs lanes_of(Regs values, int first, int count);
  Regs add_to(const Level& level, const Regs& terms, int lanes);
  void store(const Level& level, const Regs& values, int lanes);
  void add_compensated(Reg block_total);

  Builder& builder_;
  const ir::Node& node_;
  int lanes_;
  bool across_lanes_;
  bool in_blocks_;
  std::vector<Level> levels_;  // The whole, and then each open block.
  Regs withheld_;              // The initial values, if they are to be combined at the end.
  Reg excess_;                 // By how much rounding has made a running sum too large.
};

}  // namespace nybble::kernel
