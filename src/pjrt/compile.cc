// From a host's program to an executable on devices.
#include <algorithm>

#include "base/arithmetic.h"
#include "ir/custom_call.h"
#include "pjrt/executable.h"
#include "pjrt/functions.h"
#include "pjrt/result_settings.h"
#include "pjrt/sharded_signature.h"
#include "pjrt/sharding_callback.h"
#include "pjrt/stored_executable.h"
#include "reader/reader.h"
#include "spmd/place.h"
#include "spmd/propagation/forwards.h"

namespace nybble::pjrt {
namespace {

int memory_kind_named(std::string_view name) {
  if (name.empty()) return 0;
  const auto* found = std::find(std::begin(kMemoryKinds), std::end(kMemoryKinds), name);
  require(found != std::end(kMemoryKinds), "there is no memory of the kind \"{}\"", name);
  return static_cast<int>(found - std::begin(kMemoryKinds));
}

// Not of the options' bytes, in which a host writes equal options in any order.
std::string fingerprint_of(std::string_view source, const CompileOptions& options,
                           const Settings& settings) {
  const std::hash<std::string_view> hash;
  uint64_t rest = hash_combine(hash(platform_version(settings)), options.portable);
  rest = hash_combine(rest, hash(options.device_assignment()));
  for (const auto& [name, value] : options.overrides) rest += hash_combine(hash(name), hash(value));
  return fmt::format("{:016x}{:016x}", hash(source), rest);
}

// Hosts ask about one device, and a partitioned program does the work of several.
runtime::Footprint share_of(const runtime::Footprint& whole, int64_t devices) {
  return {whole.argument_bytes / devices, whole.result_bytes / devices,
          ceil_div(whole.temporary_bytes, devices), ceil_div(whole.needed_bytes, devices)};
}

// Of one device, under the names that XLA gives them.
std::vector<PJRT_NamedValue> costs_of(const runtime::Cost& whole, int64_t devices) {
  const auto share = [&](double amount) { return static_cast<float>(amount / devices); };
  return {abi::named_float("flops", share(whole.flops)),
          abi::named_float("transcendentals", share(whole.transcendentals)),
          abi::named_float("bytes accessed", share(whole.bytes_accessed))};
}

int64_t donated_bytes(const Ports& parameters) {
  int64_t bytes = 0;
  for (const int64_t position : parameters.donated) bytes += parameters.shapes[position].bytes();
  return bytes;
}

bool reaches_outside(const ir::Node& node) {
  if (const auto* call = node.attributes.find<ir::PerDeviceAttrs>()) {
    return contains(*call->body, reaches_outside);
  }
  return node.has_effects && (node.op == ir::Op::HostTransfer || node.op == ir::Op::CustomCall);
}

bool calls_handler(const ir::Node& node) {
  const auto* call = node.attributes.find<ir::PerDeviceAttrs>();
  return call != nullptr ? contains(*call->body, calls_handler)
                         : node.attributes.find<ir::ForeignCallAttrs>() != nullptr;
}

// A process that has none of the devices only answers questions, so it compiles as the first does.
ir::Grid grid_of(const CompileOptions& options, const PJRT_TopologyDescription& topology) {
  ir::Grid grid{options.replicas, options.partitions};
  if (topology.device_counts.size() == 1 || options.portable) return grid;
  Dims processes;
  for (const int64_t id : options.device_ids) {
    require(id >= 0 && id < std::ssize(topology.devices), "there is no device {} among {}", id,
            topology.devices.size());
    processes.push_back(topology.devices[id].process);
  }
  if (std::ranges::count(processes, processes[0]) == std::ssize(processes)) return grid;
  const bool takes_part = std::ranges::count(processes, topology.own_process) > 0;
  grid.own_process = takes_part ? topology.own_process : processes[0];
  grid.processes = std::move(processes);
  return grid;
}

Dims own_devices(const ir::Grid& grid) {
  Dims devices = sequence(grid.size());
  std::erase_if(devices, [&](int64_t device) { return !grid.is_own(device); });
  return devices;
}

// The host may have kept the shardings that the results had when it stored the executable.
void restore_result_shardings(ir::Program& program, const ir::Grid& grid,
                              std::optional<std::string_view> lines) {
  if (!spmd::is_for_whole_arrays(program, grid)) return;
  if (!lines) return spmd::shard_results_forwards(program);
  for (size_t i = 0; i < program.results.size() && !lines->empty(); ++i) {
    const ir::Sharding stored = take_sharding_line(*lines, program.main->results[i].rank(), grid);
    if (!program.results[i].sharding) program.results[i].sharding = stored;
  }
}

std::shared_ptr<const Compiled> compile(std::string_view source, std::string_view option_bytes,
                                        const Settings& defaults,
                                        const PJRT_TopologyDescription& topology,
                                        std::optional<std::string_view> result_shardings = "") {
  CompileOptions options = CompileOptions::parse(option_bytes);
  const Settings settings = options.apply_to(defaults);
  const ir::Grid grid = grid_of(options, topology);
  const CallbackHost host(topology.sharding_callback, grid);
  ir::Program program = reader::read_program(source, grid, &host);
  restore_result_shardings(program, grid, result_shardings);
  return std::make_shared<Compiled>(spmd::place(std::move(program), grid, &host, settings.explain),
                                    source, std::move(options), grid, result_settings(defaults),
                                    settings);
}

// Under other options, stored shardings hold only for as many partitions.
bool keeps_partitions(std::string_view old_options, std::string_view new_options) {
  return CompileOptions::parse(old_options).partitions ==
         CompileOptions::parse(new_options).partitions;
}

std::string_view source_of(const PJRT_Program* given) {
  const PJRT_Program& program = need(given, "program");
  const std::string_view format = abi::text_of(program.format, program.format_size, "format");
  if (format != "mlir") {
    unimplemented("Nybble compiles StableHLO, in the format \"mlir\", but the program's is \"{}\"",
                  format);
  }
  return abi::text_of(program.code, program.code_size, "the program's code");
}

template <class Args>
std::string_view options_of(const Args& args) {
  return abi::text_of(args.compile_options, args.compile_options_size, "compile_options");
}

void compile_and_load(PJRT_Client_Compile_Args& args) {
  const Settings& settings = need(args.client, "client").settings();
  args.executable = new PJRT_LoadedExecutable(
      args.client,
      compile(source_of(args.program), options_of(args), settings, args.client->topology));
}

void compile_for_topology(PJRT_Compile_Args& args) {
  const Settings& settings = need(args.topology, "topology").settings;
  args.executable = new PJRT_Executable{
      compile(source_of(args.program), options_of(args), settings, *args.topology)};
}

void load(PJRT_Client_Load_Args& args) {
  const Settings& settings = need(args.client, "client").settings();
  std::shared_ptr<const Compiled> compiled = need(args.executable, "executable").compiled;
  const PJRT_TopologyDescription& topology = args.client->topology;
  const std::string_view old_options = compiled->options.bytes;
  const std::string_view options = options_of(args).empty() ? old_options : options_of(args);
  if (options != old_options || grid_of(compiled->options, topology) != compiled->grid) {
    compiled = compile(compiled->source, options,
                       with_result_settings(settings, compiled->client_settings), topology,
                       keeps_partitions(old_options, options) ? compiled->result_shardings : "");
  }
  args.loaded_executable = new PJRT_LoadedExecutable(args.client, std::move(compiled));
}

void deserialize_and_load(PJRT_Executable_DeserializeAndLoad_Args& args) {
  const Settings& settings = need(args.client, "client").settings();
  StoredExecutable stored = StoredExecutable::parse(abi::text_of(
      args.serialized_executable, args.serialized_executable_size, "serialized_executable"));
  if (args.overridden_serialized_compile_options != nullptr &&
      args.overridden_serialized_compile_options_size > 0) {
    const std::string_view options(args.overridden_serialized_compile_options,
                                   args.overridden_serialized_compile_options_size);
    if (!keeps_partitions(stored.compile_options, options)) stored.result_shardings = "";
    stored.compile_options = options;
  }
  std::shared_ptr<const Compiled> compiled = compile(
      stored.source, stored.compile_options, with_result_settings(settings, stored.client_settings),
      args.client->topology, stored.result_shardings);
  compiled->executable.import_machine_code(stored.machine_code, *args.client->pool);
  args.loaded_executable = new PJRT_LoadedExecutable(args.client, std::move(compiled));
}

}  // namespace

Ports::Ports(std::vector<Shape> port_shapes, const std::vector<ir::Port>& ports)
    : shapes(std::move(port_shapes)) {
  shapes.resize(ports.size());  // Every device has the same.
  for (size_t i = 0; i < shapes.size(); ++i) {
    memory_kinds.push_back(memory_kind_named(ports[i].memory_kind));
    if (ports[i].donated) donated.push_back(static_cast<int64_t>(i));

    const auto dims = reported_dims(shapes[i]);
    types.push_back(reported_type(shapes[i]));
    all_dims.insert(all_dims.end(), dims.begin(), dims.end());
    ranks.push_back(dims.size());
    kind_names.push_back(kMemoryKinds[memory_kinds[i]].data());
    kind_name_sizes.push_back(kMemoryKinds[memory_kinds[i]].size());
    layouts.push_back(&owned_layouts_.emplace_back(shapes[i]));
  }
}

Compiled::Compiled(const ir::Program& program, std::string_view program_source,
                   CompileOptions compile_options, ir::Grid device_grid,
                   std::string client_settings, const Settings& settings)
    : name(program.name.empty() ? "main" : program.name),
      source(program_source),
      options(std::move(compile_options)),
      grid(std::move(device_grid)),
      served(own_devices(grid)),
      company(program.identity ? std::optional(Company(grid, options.device_ids, *program.identity))
                               : std::nullopt),
      result_shardings(sharding_lines(program.results)),
      client_settings(std::move(client_settings)),
      executable(program.main, settings, name),
      parameters(executable.parameter_shapes(), program.parameters),
      results(executable.result_shapes(), program.results),
      fingerprint(fingerprint_of(source, options, settings)),
      footprint(share_of(executable.footprint(), program.devices_per_run)),
      costs(costs_of(executable.cost(), program.devices_per_run)),
      signature(options.device_count() > 1 ? sharded_signature(program, executable.to_text()) : ""),
      threads(settings.thread_count()),
      devices_per_run(program.devices_per_run),
      new_bytes(executable.footprint().needed_bytes - donated_bytes(parameters) * devices_per_run),
      has_effects(program.main->has_effects && contains(*program.main, reaches_outside)),
      calls_handlers(contains(*program.main, calls_handler)),
      seconds(executable.cost().seconds) {}

std::string Compiled::optimized_program() const {
  if (!signature.empty()) return signature;
  // JAX asks after every compilation, and would spend milliseconds parsing an answer.
  unimplemented("an optimised program is not StableHLO, but this:\n{}", executable.to_text());
}

void add_compile_functions(abi::Handlers& handlers) {
  handlers.add<compile_and_load>();
  handlers.add<compile_for_topology>();
  handlers.add<load>();
  handlers.add<deserialize_and_load>();
}

}  // namespace nybble::pjrt
