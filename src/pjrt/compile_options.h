// The parts of XLA's CompileOptionsProto that mean something here.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/settings.h"

namespace nybble::pjrt {

struct CompileOptions {
  static CompileOptions parse(std::string_view bytes);

  int device_count() const { return replicas * partitions; }
  // The settings, changed by the options named nybble_<setting>.
  Settings apply_to(Settings settings) const;
  // As a DeviceAssignmentProto.
  std::string device_assignment() const;

  std::string bytes;  // As the host sent them.
  int replicas = 1;
  int partitions = 1;
  bool portable = false;            // The host names a device with each call.
  std::vector<int64_t> device_ids;  // At replica * partitions + partition.
  std::vector<std::pair<std::string, std::string>> overrides;
};

}  // namespace nybble::pjrt
