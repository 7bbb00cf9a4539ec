// The order in which the ops of a graph are cut, and so later run. It is the program's, but that
// small ops do not wait for an array on its way: they are put off until a larger one needs them.
// Transfers thus overlap with the work in between.
#pragma once

#include <functional>

#include "spmd/processes/arrays.h"

namespace nybble::spmd {

// Products and convolutions.
bool is_large_op(const ir::Node& node);

class Timetable {
 public:
  using Visit = std::function<void(const ir::Node&)>;

  Timetable(const ir::Graph& graph, Arrays& arrays, Visit visit);

  // Visits each node once, after its operands.
  void run();

  const ir::Node* large_op_after(const ir::Node& node) const;
  // Has a value ready now, if that takes only a few small ops and no waiting.
  bool bring_forward(ir::Value value);
  // Whether its only use is to be added to another array that may be a sum between processes.
  bool joins_another_sum(ir::Value value) const;

 private:
  bool is_ready(ir::Value value) const;
  bool is_near(ir::Value value, int depth) const;
  void visit_with_operands(const ir::Node& node);

  const ir::Graph& graph_;
  Arrays& arrays_;
  Visit visit_;
  std::vector<bool> is_visited_;
  std::vector<int> uses_;
  std::vector<const ir::Node*> last_user_;  // Null for a result of the graph.
};

}  // namespace nybble::spmd
