// Where the arrays of one graph are, while a process's share of that graph is built. Every process
// makes the same calls, and no decision here depends on which it is, so their exchanges match.
#pragma once

#include <deque>
#include <optional>

#include "spmd/processes/explain.h"
#include "spmd/processes/transit.h"

namespace nybble::spmd {

// Literals, broadcasts and windows. They are never held: each user makes the boxes that it reads.
bool is_made_on_demand(ir::Value value);

class Arrays {
 public:
  Arrays(const ir::Graph& graph, ir::Builder& builder, Cluster& cluster, Explainer& explainer);

  // The array stays as it is. If it has terms, it must be sent home before it is read.
  void put(ir::Value value, Holding holding, const Layout* home = nullptr);
  // Starts to move it, and to combine its terms.
  void send_home(ir::Value value);
  // Whether both operands of an addition are terms that lie alike. If not, any terms are sent.
  bool keep_terms_for(const ir::Node& addition);
  bool is_under_way(ir::Value value) const { return slots_[value.id()].transit.has_value(); }
  // Null unless it has terms, and has not been sent.
  const Holding* terms_of(ir::Value value) const;
  // Once it has arrived.
  const Holding& holding(ir::Value value);

  // A copy in another layout, with one value for each of this process's places.
  ir::Values fetch(ir::Value value, const Layout* layout);
  // Starts that early.
  void prefetch(ir::Value value, const Layout* layout);
  // The same, made from the operands, of a plain view or an elementwise op.
  ir::Values make(ir::Value value, const Layout* layout);

  // Time passes by large ops. Copies are kept, and transfers left to run, for a few of those.
  void tick();
  // Receives whatever is still on its way.
  void finish();

 private:
  struct Slot {
    Holding holding;
    std::optional<Transit> transit;
    const Layout* next = nullptr;  // Where the transit goes.
    const Layout* home = nullptr;
  };
  // A transit that holds much memory until it arrives.
  struct Burden {
    int64_t sent;
    ir::Value value;
    const Layout* next;
  };
  struct Copy {
    std::optional<Transit> transit;
    ir::Values own;
    int64_t last_use = 0;
  };

  const Layout* first_stop(const Holding& holding, const Layout* home);
  void arrive(ir::Value value);
  Copy& start_copy(ir::Value value, const Layout* layout);
  void finish_copy(Copy& copy);
  int64_t ingredient_bytes(ir::Value value, int depth) const;
  bool is_made_for(ir::Value value, const Layout* layout);
  ir::Values view(const ir::Node& node, const Layout* layout);
  ir::Values compute(const ir::Node& node, const Layout* layout);
  const Layout* source_of_view(const ir::Node& node, const Layout* layout);

  ir::Builder& builder_;
  Cluster& cluster_;
  Explainer& explainer_;
  std::vector<Slot> slots_;
  std::map<std::pair<int, const Layout*>, Copy> copies_;
  std::deque<Burden> burdens_;
  std::vector<ir::Value> sent_;
  int64_t clock_ = 0;
};

}  // namespace nybble::spmd
