#include "opt/keep_constants.h"

#include "ir/custom_call.h"
#include "opt/invariant_work.h"

namespace nybble::opt {
namespace {

using ir::Op;
using ir::Values;

constexpr double kExpectedCalls = 1000;
constexpr double kLeastCost = 20'000;
constexpr double kLeastElementCost = 4;
// Beyond the size of the program's own constants.
constexpr int64_t kMostKeptBytes = 32 << 20;

// Users count on a callback being called, even a pure one, and write a barrier to prevent this.
bool is_plain_arithmetic(const ir::Node& node) {
  if (const auto* call = node.attributes.find<ir::ForeignCallAttrs>())
    return call->target.starts_with("lapack_");
  return node.op == Op::Routine ||
         (node.kind() != ir::OpKind::Control && node.kind() != ir::OpKind::Opaque);
}

Values choose_kept(const ir::Graph& graph) {
  int64_t room = kMostKeptBytes;
  for (const auto& node : graph.nodes) room += node->op == Op::Constant ? node->shape().bytes() : 0;
  const Repetition calls{std::vector<bool>(graph.parameters.size()), kExpectedCalls,
                         is_plain_arithmetic};
  Values kept;
  for (const auto& [value, cost] : choose_invariant_work(graph, calls)) {
    if (cost < kLeastCost || cost < kLeastElementCost * static_cast<double>(value.count()) ||
        value.shape().bytes() > room) {
      continue;
    }
    room -= value.shape().bytes();
    kept.push_back(value);
  }
  return kept;
}

}  // namespace

ir::Region keep_constants(const ir::Region& graph, const Settings& settings) {
  const Values kept = settings.fold ? choose_kept(*graph) : Values();
  if (kept.empty()) return graph;
  const ir::Region once = ir::make_region({}, [&](ir::Builder& builder, const Values& /*none*/) {
    return build_needed(builder, *graph, Values(graph->value_count), kept, false);
  });
  return ir::make_region(
      ir::shapes_of(graph->parameters), [&](ir::Builder& builder, const Values& parameters) {
        const Values results = builder.add({Op::Once, {}, ir::shapes_of(kept), {}, {once}});
        Values known(graph->value_count);
        for (size_t i = 0; i < kept.size(); ++i) known[kept[i].id()] = results[i];
        for (size_t i = 0; i < parameters.size(); ++i)
          known[graph->parameters[i].id()] = parameters[i];
        return build_needed(builder, *graph, known, graph->results, true);
      });
}

}  // namespace nybble::opt
