#include "spmd/processes/cut.h"

#include "spmd/processes/graph_cutter.h"

namespace nybble::spmd {

CutProgram cut_between_processes(const ir::Program& program, const ir::Grid& grid,
                                 Propagated& propagated, bool explains) {
  const ir::Graph& graph = *program.main;
  Cluster cluster(grid, propagated.splits());
  Explainer explainer(explains);
  ir::Builder builder;
  const size_t devices = cluster.devices_of(cluster.own_rank()).size();

  std::vector<ir::Values> parameters(graph.parameters.size());
  for (size_t device = 0; device < devices; ++device) {
    for (size_t i = 0; i < parameters.size(); ++i) {
      const Shape& whole = graph.parameters[i].shape();
      const ir::Sharding& sharding = program.parameters[i].sharding.value();
      parameters[i].push_back(builder.parameter({whole.type, sharding.tile_dims(whole.dims)}));
    }
  }
  GraphCutter cutter({propagated, cluster, explainer}, propagated.main(), builder);
  for (size_t i = 0; i < parameters.size(); ++i) {
    cutter.join(graph.parameters[i], parameters[i], program.parameters[i].sharding.value());
  }
  cutter.run();

  ir::Values results(devices * graph.results.size());
  for (size_t i = 0; i < graph.results.size(); ++i) {
    const ir::Values tiles = cutter.split(graph.results[i], program.results[i].sharding.value());
    for (size_t device = 0; device < devices; ++device) {
      results[device * graph.results.size() + i] = tiles[device];
    }
  }
  return {cutter.finish(results), cluster.new_channel() > 0};
}

}  // namespace nybble::spmd
