#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/os/fork.h"
#include "ir/program.h"
#include "pjrt/arguments.h"
#include "pjrt/client.h"
#include "pjrt/compile_options.h"
#include "pjrt/layouts.h"
#include "runtime/executable.h"

namespace nybble::pjrt {

// A program's parameters, or its results, as one device sees them.
struct Ports {
  Ports(std::vector<Shape> shapes, const std::vector<ir::Port>& ports);
  Ports(const Ports&) = delete;

  size_t size() const { return shapes.size(); }

  std::vector<Shape> shapes;
  std::vector<int> memory_kinds;  // These index kMemoryKinds.
  std::vector<int64_t> donated;   // Positions, in order.

  // The same, in the arrays that PJRT lends to a host.
  std::vector<PJRT_Buffer_Type> types;
  Dims all_dims;
  std::vector<size_t> ranks;
  std::vector<const char*> kind_names;
  std::vector<size_t> kind_name_sizes;
  std::vector<PJRT_Layouts_MemoryLayout*> layouts;

 private:
  std::deque<PJRT_Layouts_MemoryLayout> owned_layouts_;
};

// A compiled program, which belongs to no client.
struct Compiled {
  // `settings` are those of the client, after the options have changed them.
  Compiled(const ir::Program& program, std::string_view source, CompileOptions options,
           ir::Grid grid, std::string client_settings, const Settings& settings);

  // What Executable_OptimizedProgram answers: an MLIR module.
  std::string optimized_program() const;

  const std::string name;
  const std::string source;
  const CompileOptions options;
  const ir::Grid grid;
  const Dims served;                     // The devices of the grid that it is compiled for.
  const std::optional<Company> company;  // If it exchanges arrays between processes.
  const std::string result_shardings;    // From sharding_lines().
  const std::string client_settings;     // From result_settings(), before the options.
  const runtime::Executable executable;
  const Ports parameters;
  const Ports results;
  const std::string fingerprint;
  const runtime::Footprint footprint;  // Of one device.
  const std::vector<PJRT_NamedValue> costs;
  const std::string signature;  // Only for several devices.
  const int threads;
  const int64_t devices_per_run;
  const int64_t new_bytes;  // The least that a run needs beyond what is donated to it.
  const bool has_effects;   // On the world outside the program's own devices.
  const bool calls_handlers;
  // How long the last call took, or a guess at the first.
  mutable std::atomic<double> seconds;
};

}  // namespace nybble::pjrt

struct PJRT_Executable {
  std::shared_ptr<const nybble::pjrt::Compiled> compiled;
};

// A compiled program on a client's devices.
struct PJRT_LoadedExecutable {
  PJRT_LoadedExecutable(PJRT_Client* client,
                        std::shared_ptr<const nybble::pjrt::Compiled> compiled);

  // Fails once the executable is deleted.
  std::shared_ptr<const nybble::pjrt::Compiled> compiled() const;
  bool is_deleted() const;
  void drop();

  PJRT_Client* const client;
  // Those in this process. Both are empty for a portable executable.
  std::vector<PJRT_Device*> devices;
  std::vector<PJRT_LogicalDeviceIds> logical_ids;

 private:
  mutable nybble::ForkSafeMutex mutex_;
  std::shared_ptr<const nybble::pjrt::Compiled> compiled_;
};

namespace nybble::pjrt {

template <class Args>
const Compiled& compiled_of(const Args& args) {
  return *need(args.executable, "executable").compiled;
}

}  // namespace nybble::pjrt
