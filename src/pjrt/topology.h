#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "abi/pjrt.h"
#include "base/settings.h"
#include "base/shape.h"

namespace nybble::pjrt {
// See pjrt/sharding_callback.h.
using ShardingCallback = void (*)(const char* request, size_t size,
                                  void (*answer)(void* to, const char* text, size_t size),
                                  void* to);
}  // namespace nybble::pjrt

struct PJRT_DeviceDescription {
  int id;
  int process;
  std::string_view kind;
  std::string text;
};

// What a client offers, and all that compiling needs to know of it.
struct PJRT_TopologyDescription {
  // Devices are numbered from those of process 0 on.
  PJRT_TopologyDescription(const nybble::Settings& settings, nybble::Dims device_counts,
                           int64_t own_process = 0);
  PJRT_TopologyDescription(const PJRT_TopologyDescription&) = delete;

  nybble::Settings settings;
  std::string platform_version;
  nybble::Dims device_counts;  // Of each process.
  int64_t own_process;
  nybble::pjrt::ShardingCallback sharding_callback = nullptr;
  std::vector<PJRT_DeviceDescription> devices;
  std::vector<PJRT_DeviceDescription*> device_handles;
};

namespace nybble::pjrt {

// Each device has one memory of each kind, as hosts expect. All are the machine's RAM.
// A kind's id is its position, and the first is the default.
constexpr std::string_view kMemoryKinds[] = {"device", "pinned_host", "unpinned_host"};

// The environment's settings, changed by a host's create options.
Settings read_settings(const PJRT_NamedValue* options, size_t count);
std::optional<int64_t> integer_option(std::span<const PJRT_NamedValue> options,
                                      std::string_view name);
int64_t device_count_in(std::string_view text);

}  // namespace nybble::pjrt
