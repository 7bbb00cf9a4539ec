#include "spmd/place.h"

#include <algorithm>

#include "spmd/host_rules.h"
#include "spmd/partition.h"
#include "spmd/processes/cut.h"
#include "spmd/processes/identity.h"

namespace nybble::spmd {
namespace {

bool has_sharding(const ir::Port& port) { return port.sharding.has_value(); }

bool is_for_each_device(const ir::Program& program) {
  const auto is_annotation = [](const ir::Node& node) {
    return node.attributes.find<ir::ShardingAttrs>() != nullptr;
  };
  return (contains(*program.main, ir::Op::Collective) ||
          contains(*program.main, ir::Op::DeviceId)) &&
         std::ranges::none_of(program.parameters, has_sharding) &&
         std::ranges::none_of(program.results, has_sharding) &&
         !contains(*program.main, is_annotation);
}

bool has_collectives(const ir::Graph& graph) {
  return contains(graph, [](const ir::Node& node) {
    const auto* call = node.attributes.find<ir::PerDeviceAttrs>();
    const auto* transfer = node.attributes.find<ir::TransferAttrs>();
    return node.op == ir::Op::Collective || (call != nullptr && has_collectives(*call->body)) ||
           (transfer != nullptr && transfer->route == ir::TransferAttrs::Route::Peer);
  });
}

bool has_replica_in_several_processes(const ir::Grid& grid) {
  for (int64_t device = 0; device < std::ssize(grid.processes); ++device) {
    if (grid.processes[device] != grid.processes[device - device % grid.partitions]) return true;
  }
  return false;
}

std::vector<ir::Sharding> shardings_of(const std::vector<ir::Port>& ports) {
  std::vector<ir::Sharding> all(ports.size());
  std::ranges::transform(ports, all.begin(), [](const ir::Port& x) { return x.sharding.value(); });
  return all;
}

void settle_parameters(ir::Program& program) {
  for (size_t i = 0; i < program.parameters.size(); ++i) {
    std::optional<ir::Sharding>& sharding = program.parameters[i].sharding;
    if (!sharding) sharding = ir::Sharding::replicated(program.main->parameters[i].rank());
  }
}

void settle_results(ir::Program& program, Propagated& propagated) {
  for (size_t i = 0; i < program.results.size(); ++i) {
    std::optional<ir::Sharding>& sharding = program.results[i].sharding;
    if (!sharding) sharding = propagated.result_sharding(i);
  }
}

ir::Program in_one_process(ir::Program program, const ir::Grid& grid) {
  if (!std::ranges::all_of(program.results, has_sharding)) {
    Propagated propagated(program);
    settle_results(program, propagated);
  }
  program.main = partition(*program.main, grid, shardings_of(program.parameters),
                           shardings_of(program.results));
  program.devices_per_run = grid.partitions;
  return program;
}

ir::Program between_processes(ir::Program program, const ir::Grid& grid, bool explains) {
  if (grid.replicas > 1) {
    unimplemented("a sharded program cannot have several replicas that each span processes");
  }
  Propagated propagated(program);
  settle_results(program, propagated);
  const CutProgram cut = cut_between_processes(program, grid, propagated, explains);
  if (cut.moves_arrays || has_collectives(*cut.main))
    program.identity = identity_of(program, false);
  program.main = cut.main;
  program.devices_per_run = std::ranges::count(grid.processes, grid.own_process);
  return program;
}

}  // namespace

bool is_for_whole_arrays(const ir::Program& program, const ir::Grid& grid) {
  return grid.partitions > 1 && !is_for_each_device(program);
}

ir::Program place(ir::Program program, const ir::Grid& grid, const ShardingHost* host,
                  bool explains) {
  if (is_for_whole_arrays(program, grid)) {
    settle_parameters(program);
    if (asks_host(*program.main)) {
      Propagated propagated(program);
      program.main = ask_host(propagated, host);
    }
    if (has_replica_in_several_processes(grid)) {
      return between_processes(std::move(program), grid, explains);
    }
    program = in_one_process(std::move(program), grid);
  }
  if (grid.spans_processes() && has_collectives(*program.main)) {
    program.identity = identity_of(program, true);
  }
  return program;
}

}  // namespace nybble::spmd
