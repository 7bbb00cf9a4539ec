#include "spmd/place.h"

#include <algorithm>

#include "spmd/partition.h"
#include "spmd/propagate_shardings.h"

namespace nybble::spmd {
namespace {

bool is_for_each_device(const ir::Program& program) {
  const auto is_sharded = [](const ir::Port& port) { return port.sharding.has_value(); };
  const auto is_annotation = [](const ir::Node& node) {
    return node.attributes.find<ir::ShardingAttrs>() != nullptr;
  };
  return (contains(*program.main, ir::Op::Collective) ||
          contains(*program.main, ir::Op::DeviceId)) &&
         std::ranges::none_of(program.parameters, is_sharded) &&
         std::ranges::none_of(program.results, is_sharded) &&
         !contains(*program.main, is_annotation);
}

// Fills in the ports that the host left open.
std::vector<ir::Sharding> settle(std::vector<ir::Port>& ports, std::vector<ir::Sharding> defaults) {
  for (size_t i = 0; i < ports.size(); ++i) {
    ports[i].sharding = defaults[i] = ports[i].sharding.value_or(defaults[i]);
  }
  return defaults;
}

}  // namespace

ir::Program place(ir::Program program, const ir::Grid& grid) {
  if (grid.partitions == 1 || is_for_each_device(program)) return program;
  const ir::Graph& graph = *program.main;
  std::vector<ir::Sharding> whole;
  whole.reserve(graph.parameters.size());
  for (const ir::Value value : graph.parameters) {
    whole.push_back(ir::Sharding::replicated(value.rank()));
  }
  const auto parameters = settle(program.parameters, std::move(whole));
  const auto results = settle(program.results, propagate_shardings(graph, parameters));
  program.main = partition(graph, grid, parameters, results);
  program.devices_per_run = grid.partitions;
  return program;
}

}  // namespace nybble::spmd
