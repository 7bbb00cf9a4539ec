// What the bridge adds to a call: bridge_calls PLUGIN BRIDGE VERSION.
// The plugin presents VERSION and is called in its own layouts; the bridge, in the newest.
#include <chrono>
#include <cstdlib>

#include "abi/translate.h"
#include "base/error.h"
#include "probe/host.h"

namespace nybble::probe {
namespace {

using abi::Struct;

// Calls with no guard pages, from structs that are laid out once.
template <class Args>
class Caller {
 public:
  Caller(const Host& host, abi::Revision revision, const Args& args)
      : entry_(host.plugin().entry(abi::kStructOf<Args>)) {
    abi::Dialect(abi::kStructOf<Args>, revision).write(&args, &args_);
  }
  void operator()() { require(entry_(&args_) == nullptr, "a call failed"); }

 private:
  abi::Entry entry_;
  abi::Scratch args_;
};

template <class Call>
double best_nanoseconds(Call call) {
  constexpr int kCalls = 2000;
  double best = 1e9;
  for (int round = 0; round < 50; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCalls; ++i) call();
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best = std::min(best, time.count() / kCalls);
  }
  return best;
}

std::array<double, 3> measure(const abi::Library& library, abi::Revision revision) {
  Host host(library, revision);
  float value = 1;
  PJRT_Buffer* buffer = host.put(&value, PJRT_Buffer_Type_F32, {});
  PJRT_Buffer_MemoryLayout layout{};

  const PJRT_ExecuteOptions newest_options{};
  abi::Scratch options;
  abi::Dialect(Struct::ExecuteOptions, revision).write(&newest_options, &options);
  const PJRT_LoadedExecutable_Execute_Args execute{
      .executable = host.compile("func.func @main() { return }"),
      .options = reinterpret_cast<PJRT_ExecuteOptions*>(&options),
      .num_devices = 1};
  const PJRT_Buffer_ToHostBuffer_Args read{
      .src = buffer, .host_layout = &layout, .dst = &value, .dst_size = sizeof(value)};
  return {best_nanoseconds(Caller(host, revision, PJRT_Buffer_Dimensions_Args{.buffer = buffer})),
          best_nanoseconds(Caller(host, revision, read)),
          best_nanoseconds(Caller(host, revision, execute))};
}

void compare(const char* plugin_path, const char* bridge_path, const char* version) {
  setenv("NYBBLE_PJRT_API", version, 1);
  const abi::Library plugin(abi::open_library(plugin_path)());
  unsetenv("NYBBLE_PJRT_API");
  setenv("NYBBLE_BRIDGE_TARGET", plugin_path, 1);
  const abi::Library bridge(abi::open_library(bridge_path)());

  const auto direct = measure(plugin, plugin.revision());
  const auto bridged = measure(bridge, abi::Revision::newest());
  fmt::print("{:8} {:18.0f} {:20.0f} {:10.0f}\n", version, bridged[0] - direct[0],
             bridged[1] - direct[1], bridged[2] - direct[2]);
}

}  // namespace
}  // namespace nybble::probe

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  nybble::probe::compare(argv[1], argv[2], argv[3]);
}
