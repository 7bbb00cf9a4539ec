#include "opt/pipeline.h"

#include "ir/devices.h"
#include "ir/rewrite.h"
#include "opt/attention/tile_attention.h"
#include "opt/hoist_invariants.h"
#include "opt/keep_constants.h"
#include "opt/lower_convolutions.h"
#include "opt/lower_dots.h"
#include "opt/lower_sorts.h"
#include "opt/members/cut_loops.h"
#include "opt/members/members_last.h"
#include "opt/simplify.h"
#include "opt/split_complex.h"
#include "opt/sums/accurate_sums.h"
#include "opt/sums/split_reductions.h"
#include "opt/sums/split_scatters.h"

namespace nybble::opt {
namespace {

// A pass that has nothing to do returns the graph it was given.
struct Pass {
  std::string_view name;
  ir::Region (*run)(const ir::Region& graph, const Settings& settings);
  bool only_optimizes;
};

// No other pass looks into a per-device body, which is a program of its own.
ir::Region lower_device_bodies(const ir::Region& graph, const Settings& settings) {
  const auto call_in = [](const ir::Node& node) {
    return node.attributes.find<ir::PerDeviceAttrs>();
  };
  if (!contains(*graph, [&](const ir::Node& node) { return call_in(node) != nullptr; }))
    return graph;
  return ir::rewrite(*graph, [&](ir::Builder& builder, ir::Node node) -> std::optional<ir::Values> {
    const ir::PerDeviceAttrs* call = call_in(node);
    if (call == nullptr) return std::nullopt;
    const auto unobserved = [](std::string_view /*pass*/, const ir::Graph& /*result*/) {};
    node.attributes =
        ir::PerDeviceAttrs{run_pipeline(call->body, settings, unobserved), call->partitions};
    return builder.add(std::move(node));
  });
}

const std::initializer_list<Pass> kPasses = {
    {"lower_device_bodies", lower_device_bodies, false},
    {"split_complex", split_complex, false},
    {"simplify", simplify, true},
    {"expose_packed_weights", expose_packed_weights, true},
    {"cut_loops", cut_loops, true},
    {"tile_attention", tile_attention, true},
    {"lower_sorts", lower_sorts, false},
    {"lower_convolutions", lower_convolutions, false},
    {"lower_dots", lower_dots, false},
    {"put_members_last", put_members_last, true},
    {"split_scatters", split_scatters, true},
    {"make_sums_accurate", make_sums_accurate, false},
    {"split_reductions", split_reductions, true},
    {"simplify", simplify, true},
    {"hoist_invariants", hoist_invariants, true},
    {"keep_constants", keep_constants, true},
};

}  // namespace

ir::Region run_pipeline(ir::Region graph, const Settings& settings, PassObserver observe) {
  for (const Pass& pass : kPasses) {
    if (pass.only_optimizes && !settings.optimize) continue;
    ir::Region result = pass.run(graph, settings);
    if (result != graph) observe(pass.name, *result);
    graph = std::move(result);
  }
  return graph;
}

}  // namespace nybble::opt
