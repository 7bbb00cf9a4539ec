#include "opt/members/cut_loops.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "opt/members/build_piece.h"
#include "opt/members/piece_cost.h"

namespace nybble::opt {
namespace {

using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;

constexpr size_t kMostCandidates = 4;

// The smallest arrays have the fewest other axes to mistake for the members'.
Values smallest_first(Values values) {
  std::ranges::sort(values, {}, [](Value x) { return std::pair(x.count(), x.index); });
  return values;
}

Dims candidate_counts(const Node& loop) {
  Dims counts;
  for (const Value result : smallest_first(loop.results())) {
    for (const int64_t size : result.dims()) {
      if (size > 1 && size <= INT32_MAX && std::ranges::count(counts, size) == 0)
        counts.push_back(size);
    }
  }
  counts.resize(std::min(counts.size(), kMostCandidates));
  return counts;
}

bool demand_every_result(Demands& demands, int64_t members) {
  bool is_cut = false;
  for (const Value result : smallest_first(demands.loop().results())) {
    const Dims strides = row_major_strides(result.dims());
    const Dims& known = demands.scope().strides[result.id()];
    for (int axis = 0; axis < result.rank() && known.empty(); ++axis) {
      const int64_t size = result.dims()[axis];
      if (size % members == 0) demands.try_to_add(result.index, size / members * strides[axis]);
    }
    if (known.empty() && !demands.try_to_add(result.index, 0)) return false;
    is_cut |= known[0] != 0;
  }
  return is_cut;
}

std::optional<Values> cut_loop(ir::Builder& builder, const Node& loop) {
  const auto is_empty = [](const Shape& shape) { return shape.count() == 0; };
  if (loop.op != Op::While || loop.has_effects || std::ranges::any_of(loop.shapes, is_empty))
    return std::nullopt;
  for (const int64_t members : candidate_counts(loop)) {
    Demands demands(loop, members);
    if (!demand_every_result(demands, members)) continue;
    if (const std::optional<Cutting> cutting = choose_pieces(demands, members))
      return build_pieces(builder, loop.operands, demands, *cutting);
  }
  return std::nullopt;
}

}  // namespace

// Outer loops go first.
ir::Region cut_loops(const ir::Region& graph, const Settings& settings) {
  if (!ir::contains(*graph, Op::While)) return graph;
  bool has_changed = false;
  const ir::Region cut = ir::rewrite_level(*graph, [&](ir::Builder& builder, Node draft) {
    std::optional<Values> results = cut_loop(builder, draft);
    if (!results) {
      for (ir::Region& region : draft.regions) region = cut_loops(region, settings);
    }
    has_changed |= results || draft.regions != graph->nodes[draft.id]->regions;
    return results ? results : builder.add(std::move(draft));
  });
  return has_changed ? cut : graph;
}

}  // namespace nybble::opt
