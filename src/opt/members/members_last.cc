#include "opt/members/members_last.h"

#include <algorithm>
#include <map>

#include "ir/match.h"
#include "ir/rewrite.h"
#include "ir/scatter.h"
#include "ir/trip_count.h"
#include "opt/members/turn_graph.h"

namespace nybble::opt {
namespace {

using ir::Node;
using ir::Op;
using ir::Values;

// Arrays are turned on the way in and out, which takes so many steps, or so many ops, to repay.
constexpr int64_t kLeastTrips = 4;
constexpr int kLeastOpsOutsideLoops = 100;

// Finds the size of first axis that most of the work has.
class Census {
 public:
  void count(const ir::Graph& graph) {
    for (const auto& node : graph.nodes) {
      if (node->op == Op::While || node->op == Op::Case) {
        for (const ir::Region& region : node->regions) count(*region);
      } else if (node->kind() != ir::OpKind::Source && node->kind() != ir::OpKind::Alias &&
                 !node->shapes.empty()) {
        count(*node);
      }
    }
  }

  // Of at least so many ops, some of which suffer from short rows. Otherwise 0.
  int64_t members(int least_ops) const {
    for (const auto& [size, tally] : tallies_) {
      if (2 * tally.ops > ops_ && tally.ops >= least_ops && tally.suffers) return size;
    }
    return 0;
  }

 private:
  struct Tally {
    int ops = 0;
    bool suffers = false;
  };

  void count(const Node& node) {
    const Shape& shape = node.op == Op::Scatter ? ir::ScatterOperands(node).updates[0].shape()
                         : node.kind() == ir::OpKind::Nest ? node.operands[0].shape()
                                                           : node.shape();
    const auto first = std::ranges::find_if(shape.dims, [](int64_t size) { return size > 1; });
    if (first == shape.dims.end() || (node.op == Op::View && node.operands[0].count() == 1)) return;
    Tally& tally = tallies_[*first];
    tally.suffers |= node.kind() != ir::OpKind::Elementwise && axis_to_turn(shape, *first);
    if (node.op == Op::View) return;
    ++tally.ops;
    ++ops_;
  }

  std::map<int64_t, Tally> tallies_;
  int ops_ = 0;
};

ir::Region turned(const ir::Graph& graph, int least_ops) {
  Census census;
  census.count(graph);
  const int64_t members = census.members(least_ops);
  // Rows that are only gathered or scattered are better left whole.
  const auto holds_members = [&](ir::Value x) { return std::ranges::count(x.dims(), members) > 0; };
  const bool gains = members > 0 && std::ranges::any_of(graph.results, holds_members);
  return gains ? turn_graph(graph, members) : nullptr;
}

std::optional<Values> turned_loop(ir::Builder& builder, const Node& loop) {
  if (loop.op != Op::While || ir::trip_count(loop).value_or(kLeastTrips) < kLeastTrips)
    return std::nullopt;
  const ir::Region alone =
      ir::make_region(ir::shapes_of(loop.operands), [&](ir::Builder& inner, const Values& all) {
        Node draft = loop;
        draft.operands = all;
        return inner.add(std::move(draft));
      });
  const ir::Region graph = turned(*alone, 1);
  return graph ? std::optional(builder.inline_graph(*graph, loop.operands)) : std::nullopt;
}

ir::Region turn_loops(const ir::Region& graph) {
  if (!ir::contains(*graph, Op::While)) return graph;
  bool has_changed = false;
  const ir::Region result = ir::rewrite_level(*graph, [&](ir::Builder& builder, Node draft) {
    std::optional<Values> results = turned_loop(builder, draft);
    if (!results) {
      for (ir::Region& region : draft.regions) region = turn_loops(region);
    }
    has_changed |= results || draft.regions != graph->nodes[draft.id]->regions;
    return results ? results : builder.add(std::move(draft));
  });
  return has_changed ? result : graph;
}

}  // namespace

ir::Region put_members_last(const ir::Region& graph, const Settings& /*settings*/) {
  ir::Region whole = turned(*graph, kLeastOpsOutsideLoops);
  if (!whole) return turn_loops(graph);
  // A piece has a number of members of its own.
  if (!ir::contains(*whole, Op::Pieces)) return whole;
  return ir::rewrite(*whole, [](ir::Builder& builder, Node draft) {
    if (draft.op == Op::Pieces) draft.regions[0] = turn_loops(draft.regions[0]);
    return std::optional(builder.add(std::move(draft)));
  });
}

}  // namespace nybble::opt
