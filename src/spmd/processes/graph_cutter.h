// Builds one process's share of a graph, op by op.
#pragma once

#include "spmd/processes/arrays.h"
#include "spmd/processes/share.h"
#include "spmd/processes/timetable.h"
#include "spmd/propagation/propagate.h"

namespace nybble::spmd {

class GraphCutter {
 public:
  // What the graphs of a program share.
  struct Context {
    Propagated& propagated;
    Cluster& cluster;
    Explainer& explainer;
  };

  GraphCutter(const Context& context, const Scope& scope, ir::Builder& builder);

  // From one tile for each device of this process, and back.
  void join(ir::Value value, const ir::Values& tiles, const ir::Sharding& sharding);
  ir::Values split(ir::Value value, const ir::Sharding& sharding);

  // Once the parameters are there.
  void run();
  ir::Region finish(const ir::Values& results);

 private:
  using Layouts = std::vector<const Layout*>;

  Cuts cuts_of(const Scope& scope, ir::Value value) const;
  const Layout* home_of(const Scope& scope, ir::Value value) const;
  const Layout* home_of(ir::Value value) const { return home_of(scope_, value); }
  Share share(const ir::Node& node) const;
  ir::Values fetch(std::span<const ir::Value> values, const Layouts& layouts);
  void define(ir::Value value, Holding holding);

  void visit(const ir::Node& node);
  void visit_mark(const ir::Node& node, const ir::ShardingAttrs& mark);
  void visit_device_body(const ir::Node& node, const ir::Graph& body);
  void visit_control(const ir::Node& node);
  void add_terms(const ir::Node& node);
  void visit_shared(const ir::Node& node);
  void combine_by_region(const ir::Node& node, const Share& share, const ir::Values& own);
  void prefetch_after(const ir::Node& node);

  ir::Values on_each_device(ir::Value value);
  ir::Region cut_region(const Scope& scope, const Layouts& parameters, const Layouts& results);

  Context context_;
  Cluster& cluster_;
  const Scope& scope_;
  ir::Builder& builder_;
  Arrays arrays_;
  Timetable timetable_;
  std::map<int, ir::Values> per_device_;  // The values that differ between devices, by id.
};

}  // namespace nybble::spmd
