// What NYBBLE_EXPLAIN writes about the arrays that processes exchange.
#pragma once

#include "spmd/processes/transit.h"

namespace nybble::spmd {

class Explainer {
 public:
  explicit Explainer(bool is_on) : is_on_(is_on) {}

  // The op that the next exchanges serve, or null for the results of a graph.
  void serve(const ir::Node* node, bool lacks_rule = false) {
    node_ = node;
    lacks_rule_ = lacks_rule;
  }
  void explain(ir::Value array, const Layout& from, const Layout& to,
               const Traffic& incoming) const;

 private:
  bool is_on_;
  const ir::Node* node_ = nullptr;
  bool lacks_rule_ = false;
};

}  // namespace nybble::spmd
