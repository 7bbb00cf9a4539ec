#include "passes/pipeline.h"

#include "passes/hoist_invariants.h"
#include "passes/lower_convolutions.h"
#include "passes/lower_dots.h"
#include "passes/lower_sorts.h"
#include "passes/shape_reductions.h"
#include "passes/simplify.h"
#include "passes/split_complex.h"

namespace nybble::passes {
namespace {

// A pass that has nothing to do returns the graph it was given.
struct Pass {
  std::string_view name;
  ir::Region (*run)(const ir::Region& graph, const Settings& settings);
  bool only_optimizes;
};

const std::initializer_list<Pass> kPasses = {
    {"split_complex", split_complex, false},
    {"simplify", simplify, true},
    {"lower_sorts", lower_sorts, false},
    {"lower_convolutions", lower_convolutions, false},
    {"lower_dots", lower_dots, false},
    {"widen_accumulators", widen_accumulators, false},
    {"split_reductions", split_reductions, true},
    {"simplify", simplify, true},
    {"hoist_invariants", hoist_invariants, true},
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

}  // namespace nybble::passes
