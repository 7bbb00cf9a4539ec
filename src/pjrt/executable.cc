// What a host can ask of an executable.
#include "pjrt/executable.h"

#include <set>

#include "pjrt/functions.h"
#include "pjrt/stored_executable.h"

using nybble::pjrt::Compiled;

PJRT_LoadedExecutable::PJRT_LoadedExecutable(PJRT_Client* client,
                                             std::shared_ptr<const Compiled> compiled)
    : client(client), compiled_(std::move(compiled)) {
  const nybble::pjrt::CompileOptions& options = compiled_->options;
  for (int i = 0; i < options.device_count() && !options.portable; ++i) {
    PJRT_Device* device = client->device(options.device_ids[i]);
    if (!device->is_own()) continue;
    devices.push_back(device);
    logical_ids.push_back({i / options.partitions, i % options.partitions});
  }
}

std::shared_ptr<const Compiled> PJRT_LoadedExecutable::compiled() const {
  const std::lock_guard lock(mutex_);
  nybble::require(compiled_ != nullptr, "the executable has been deleted");
  return compiled_;
}

bool PJRT_LoadedExecutable::is_deleted() const {
  const std::lock_guard lock(mutex_);
  return compiled_ == nullptr;
}

void PJRT_LoadedExecutable::drop() {
  std::shared_ptr<const nybble::pjrt::Compiled> released;  // After the lock: it may call the host.
  const std::lock_guard lock(mutex_);
  released.swap(compiled_);
}

namespace nybble::pjrt {
namespace {

// A donated argument can hold one result of its own size.
int64_t aliased_bytes(const Compiled& compiled) {
  std::multiset<int64_t> result_sizes;
  for (const Shape& shape : compiled.results.shapes) result_sizes.insert(shape.bytes());
  int64_t total = 0;
  for (const int64_t position : compiled.parameters.donated) {
    const auto match = result_sizes.find(compiled.parameters.shapes[position].bytes());
    if (match == result_sizes.end()) continue;
    total += *match;
    result_sizes.erase(match);
  }
  return total;
}

void memory_stats(PJRT_Executable_GetCompiledMemoryStats_Args& args) {
  const Compiled& compiled = compiled_of(args);
  const runtime::Footprint& footprint = compiled.footprint;
  const int64_t aliased = aliased_bytes(compiled);
  const int64_t total =
      footprint.argument_bytes + footprint.result_bytes + footprint.temporary_bytes - aliased;
  args = {.struct_size = args.struct_size,
          .extension_start = args.extension_start,
          .executable = args.executable,
          .argument_size_in_bytes = footprint.argument_bytes,
          .output_size_in_bytes = footprint.result_bytes,
          .alias_size_in_bytes = aliased,
          .temp_size_in_bytes = footprint.temporary_bytes,
          .peak_memory_in_bytes = total,
          .total_size_in_bytes = total,
          .total_allocation_bytes = total,
          .peak_unpadded_heap_bytes = footprint.temporary_bytes};
}

// The host calls twice: for the size, and then with room.
void optimized_program(PJRT_Executable_OptimizedProgram_Args& args) {
  PJRT_Program& program = need(args.program, "program");
  const std::string text = compiled_of(args).optimized_program();
  lend("mlir", program.format, program.format_size);
  if (program.code != nullptr) {
    require(program.code_size >= text.size(), "the program takes {} bytes, but code_size is {}",
            text.size(), program.code_size);
    text.copy(program.code, text.size());
  }
  program.code_size = text.size();
}

void serialize(PJRT_Executable_Serialize_Args& args) {
  const Compiled& compiled = compiled_of(args);
  ThreadPool pool(compiled.threads);  // An executable belongs to no client.
  const std::string code = compiled.executable.export_machine_code(pool);
  give(StoredExecutable{compiled.source, compiled.options.bytes, compiled.client_settings, code,
                        compiled.result_shardings}
           .serialize(),
       args.serialized_bytes, args.serialized_bytes_size, args.serialized_executable,
       args.serialized_executable_deleter);
}

void add_signature_functions(abi::Handlers& handlers) {
  handlers.add([](PJRT_Executable_NumOutputs_Args& args) {
    args.num_outputs = compiled_of(args).results.size();
  });
  handlers.add([](PJRT_Executable_OutputElementTypes_Args& args) {
    lend(compiled_of(args).results.types, args.output_types, args.num_output_types);
  });
  handlers.add([](PJRT_Executable_OutputDimensions_Args& args) {
    const Ports& results = compiled_of(args).results;
    lend(results.ranks, args.dim_sizes, args.num_outputs);
    args.dims = results.all_dims.data();
  });
  handlers.add([](PJRT_Executable_OutputMemoryKinds_Args& args) {
    const Ports& results = compiled_of(args).results;
    lend(results.kind_names, args.memory_kinds, args.num_outputs);
    args.memory_kind_sizes = results.kind_name_sizes.data();
  });
  handlers.add([](PJRT_Executable_ParameterMemoryKinds_Args& args) {
    const Ports& parameters = compiled_of(args).parameters;
    lend(parameters.kind_names, args.memory_kinds, args.num_parameters);
    args.memory_kind_sizes = parameters.kind_name_sizes.data();
  });
}

void add_loaded_functions(abi::Handlers& handlers) {
  handlers.add([](PJRT_LoadedExecutable_Destroy_Args& args) { delete args.executable; });
  handlers.add(
      [](PJRT_LoadedExecutable_Delete_Args& args) { need(args.executable, "executable").drop(); });
  handlers.add([](PJRT_LoadedExecutable_IsDeleted_Args& args) {
    args.is_deleted = need(args.executable, "executable").is_deleted();
  });
  handlers.add([](PJRT_LoadedExecutable_GetExecutable_Args& args) {
    args.executable =
        new PJRT_Executable{need(args.loaded_executable, "loaded_executable").compiled()};
  });
  handlers.add([](PJRT_LoadedExecutable_AddressableDevices_Args& args) {
    lend(need(args.executable, "executable").devices, args.addressable_devices,
         args.num_addressable_devices);
  });
  handlers.add([](PJRT_LoadedExecutable_AddressableDeviceLogicalIds_Args& args) {
    lend(need(args.executable, "executable").logical_ids, args.addressable_device_logical_ids,
         args.num_addressable_device_logical_ids);
  });
  handlers.add([](PJRT_LoadedExecutable_GetDeviceAssignment_Args& args) {
    const auto compiled = need(args.executable, "executable").compiled();
    give(compiled->options.portable ? "" : compiled->options.device_assignment(),
         args.serialized_bytes, args.serialized_bytes_size, args.serialized_device_assignment,
         args.serialized_device_assignment_deleter);
  });
  handlers.add([](PJRT_LoadedExecutable_Fingerprint_Args& args) {
    lend(need(args.executable, "executable").compiled()->fingerprint, args.executable_fingerprint,
         args.executable_fingerprint_size);
  });
}

}  // namespace

void add_executable_functions(abi::Handlers& handlers) {
  add_signature_functions(handlers);
  add_loaded_functions(handlers);
  handlers.add([](PJRT_Executable_Destroy_Args& args) { delete args.executable; });
  handlers.add([](PJRT_Executable_Name_Args& args) {
    lend(compiled_of(args).name, args.executable_name, args.executable_name_size);
  });
  handlers.add([](PJRT_Executable_NumReplicas_Args& args) {
    args.num_replicas = compiled_of(args).options.replicas;
  });
  handlers.add([](PJRT_Executable_NumPartitions_Args& args) {
    args.num_partitions = compiled_of(args).options.partitions;
  });
  handlers.add([](PJRT_Executable_Fingerprint_Args& args) {
    lend(compiled_of(args).fingerprint, args.executable_fingerprint,
         args.executable_fingerprint_size);
  });
  handlers.add([](PJRT_Executable_GetCostAnalysis_Args& args) {
    lend(compiled_of(args).costs, args.properties, args.num_properties);
  });
  handlers.add([](PJRT_Executable_SizeOfGeneratedCodeInBytes_Args& args) {
    args.size_in_bytes = compiled_of(args).executable.machine_code_bytes();
  });
  handlers.add<serialize>();
  handlers.add([](PJRT_Executable_GetCompileOptions_Args& args) {
    give(compiled_of(args).options.bytes, args.serialized_bytes, args.serialized_bytes_size,
         args.serialized_compile_options, args.serialized_compile_options_deleter);
  });
  handlers.add<memory_stats>();
  handlers.add<optimized_program>();
}

}  // namespace nybble::pjrt
