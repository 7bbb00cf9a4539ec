#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "abi/pjrt.h"
#include "base/settings.h"

struct PJRT_DeviceDescription {
  int id;
  std::string text;
};

// What a client offers, and all that compiling needs to know of it.
struct PJRT_TopologyDescription {
  explicit PJRT_TopologyDescription(const nybble::Settings& settings);
  PJRT_TopologyDescription(const PJRT_TopologyDescription&) = delete;

  nybble::Settings settings;
  std::string platform_version;
  std::vector<PJRT_DeviceDescription> devices;
  std::vector<PJRT_DeviceDescription*> device_handles;
};

namespace nybble::pjrt {

// Each device has one memory of each kind, as hosts expect. All are the machine's RAM.
// A kind's id is its position, and the first is the default.
constexpr std::string_view kMemoryKinds[] = {"device", "pinned_host", "unpinned_host"};

// The environment's settings, changed by a host's create options.
Settings read_settings(const PJRT_NamedValue* options, size_t count);

}  // namespace nybble::pjrt
