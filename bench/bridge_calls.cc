// What the bridge adds to a call: bridge_calls PLUGIN BRIDGE VERSION.
// The plugin presents VERSION and is called in its own layouts; the bridge, in the newest.
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <functional>

#include "abi/translate.h"
#include "base/error.h"
#include "probe/host.h"

namespace nybble::probe {
namespace {

using abi::Struct;

using Call = std::function<void()>;

// With no guard page, from a struct that is laid out once.
template <class Args>
Call prepare(const abi::Library& library, abi::Revision revision, const Args& args) {
  abi::Scratch laid_out;
  abi::Dialect(abi::kStructOf<Args>, revision).write(&args, &laid_out);
  return [entry = library.entry(abi::kStructOf<Args>), laid_out]() mutable {
    require(entry(&laid_out) == nullptr, "a call failed");
  };
}

double nanoseconds(const Call& call) {
  constexpr int kCalls = 500;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kCalls; ++i) call();
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return time.count() / kCalls;
}

// The median over rounds that alternate, since the machine's speed drifts.
double added_nanoseconds(const Call& direct, const Call& bridged) {
  std::array<double, 201> differences{};
  for (double& difference : differences) difference = nanoseconds(bridged) - nanoseconds(direct);
  std::ranges::sort(differences);
  return differences[differences.size() / 2];
}

std::array<Call, 3> calls(const abi::Library& library, abi::Revision revision,
                          abi::Scratch& options) {
  static float value = 1;
  static PJRT_Buffer_MemoryLayout layout{};
  Host host(library, revision);
  PJRT_Buffer* buffer = host.put(&value, PJRT_Buffer_Type_F32, {});
  const PJRT_ExecuteOptions newest_options{};
  abi::Dialect(Struct::ExecuteOptions, revision).write(&newest_options, &options);
  const PJRT_LoadedExecutable_Execute_Args execute{
      .executable = host.compile("func.func @main() { return }"),
      .options = reinterpret_cast<PJRT_ExecuteOptions*>(&options),
      .num_devices = 1};
  const PJRT_Buffer_ToHostBuffer_Args read{
      .src = buffer, .host_layout = &layout, .dst = &value, .dst_size = sizeof(value)};
  return {prepare(library, revision, PJRT_Buffer_Dimensions_Args{.buffer = buffer}),
          prepare(library, revision, read), prepare(library, revision, execute)};
}

void compare(const char* plugin_path, const char* bridge_path, const char* version) {
  setenv("NYBBLE_PJRT_API", version, 1);
  const abi::Library plugin(abi::open_library(plugin_path)());
  unsetenv("NYBBLE_PJRT_API");
  setenv("NYBBLE_BRIDGE_TARGET", plugin_path, 1);
  const abi::Library bridge(abi::open_library(bridge_path)());

  abi::Scratch options[2];
  const auto direct = calls(plugin, plugin.revision(), options[0]);
  const auto bridged = calls(bridge, abi::Revision::newest(), options[1]);
  const auto added = [&](int i) { return added_nanoseconds(direct[i], bridged[i]); };
  fmt::print("{:8} {:18.0f} {:20.0f} {:10.0f}\n", version, added(0), added(1), added(2));
}

}  // namespace
}  // namespace nybble::probe

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  nybble::probe::compare(argv[1], argv[2], argv[3]);
}
