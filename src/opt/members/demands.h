// Follows a piece of a loop's results back through its body, to see at which stride it needs each
// value. The members are independent if no carried array is needed at two.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "opt/members/member_rules.h"

namespace nybble::opt {

// One use of a region.
struct Scope {
  ir::Region graph;
  Scope* parent = nullptr;
  const ir::Node* owner = nullptr;  // In the parent.
  std::vector<Dims> strides;        // By value.
  // Of each Case, its branches. Of each While, its body, and its condition unless it is masked.
  std::map<int, std::vector<std::unique_ptr<Scope>>> inner;
  // A vmapped loop goes on while any member does, and leaves the others as they are. A piece of it
  // may stop with its own members. This is that mask, if the graph is the body of such a loop.
  ir::Value mask;
};

class Demands {
 public:
  Demands(const ir::Node& loop, int64_t members);

  // False, with nothing changed, if that result of the loop cannot be had so.
  bool try_to_add(int result, int64_t stride);
  // Its graph holds just the loop, with a parameter for each operand, of which splats go unused.
  const Scope& scope() const { return root_; }
  const ir::Node& loop() const { return *root_.graph->results[0].node; }

 private:
  struct Demand {
    Scope* scope;
    ir::Value value;
    int64_t stride;
  };

  bool follow(const Demand& demand);
  void follow_parameter(const Demand& demand);
  void follow_control(const Demand& demand);
  void want(Scope& scope, ir::Value value, int64_t stride) {
    pending_.push_back({&scope, value, stride});
  }

  Cutting cutting_;
  Scope root_;
  std::vector<Demand> pending_;
  std::vector<Dims*> added_;
  int64_t budget_ = 0;  // Of steps, which keeps the search linear.
};

}  // namespace nybble::opt
