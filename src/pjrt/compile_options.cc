#include "pjrt/compile_options.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/error.h"
#include "base/shape.h"
#include "ir/devices.h"

namespace nybble::pjrt {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

constexpr uint32_t number(uint32_t tag) {
  return protozero::tag_and_type(tag, pbf_wire_type::varint);
}
constexpr uint32_t bytes(uint32_t tag) {
  return protozero::tag_and_type(tag, pbf_wire_type::length_delimited);
}

enum OptionsField { kBuildOptions = 3, kPortable = 4, kOverride = 7 };
enum BuildField { kDeviceOrdinal = 1, kReplicas = 4, kPartitions = 5, kAssignment = 9 };
enum AssignmentField { kReplicaCount = 1, kPartitionCount = 2, kPartitionDevices = 3 };
enum DevicesField { kDeviceIds = 1 };
enum EntryField { kKey = 1, kValue = 2 };
enum ValueField { kString = 1, kBool = 2, kInteger = 3 };

struct Placement {
  int64_t ordinal = -1;
  int64_t replicas = 0;
  int64_t partitions = 0;
  std::vector<Dims> devices_by_partition;
};

Dims read_device_ids(pbf_reader message) {
  Dims ids;
  while (message.next()) {
    if (message.tag_and_type() == bytes(kDeviceIds)) {
      for (const int64_t id : message.get_packed_int64()) ids.push_back(id);
    } else if (message.tag_and_type() == number(kDeviceIds)) {
      ids.push_back(message.get_int64());
    } else {
      message.skip();
    }
  }
  return ids;
}

void read_build_options(pbf_reader message, Placement& placement) {
  while (message.next()) {
    switch (message.tag_and_type()) {
      case number(kDeviceOrdinal):
        placement.ordinal = message.get_int64();
        break;
      case number(kReplicas):
        placement.replicas = message.get_int64();
        break;
      case number(kPartitions):
        placement.partitions = message.get_int64();
        break;
      case bytes(kAssignment):
        for (pbf_reader assignment = message.get_message();
             assignment.next(kPartitionDevices, pbf_wire_type::length_delimited);) {
          placement.devices_by_partition.push_back(read_device_ids(assignment.get_message()));
        }
        break;
      default:
        message.skip();
    }
  }
}

std::pair<std::string, std::string> read_override(pbf_reader entry) {
  std::pair<std::string, std::string> result;
  while (entry.next()) {
    if (entry.tag_and_type() == bytes(kKey)) {
      result.first = entry.get_string();
    } else if (entry.tag_and_type() == bytes(kValue)) {
      for (pbf_reader value = entry.get_message(); value.next();) {
        if (value.tag_and_type() == bytes(kString)) {
          result.second = value.get_string();
        } else if (value.tag_and_type() == number(kBool) ||
                   value.tag_and_type() == number(kInteger)) {
          result.second = std::to_string(value.get_int64());
        } else {
          value.skip();
        }
      }
    } else {
      entry.skip();
    }
  }
  return result;
}

void place(const Placement& placement, CompileOptions& options) {
  const std::vector<Dims>& assigned = placement.devices_by_partition;
  const auto given = [](int64_t count, size_t assigned_count) {
    return count != 0 ? count : std::max<int64_t>(static_cast<int64_t>(assigned_count), 1);
  };
  const int64_t replicas = given(placement.replicas, assigned.empty() ? 0 : assigned[0].size());
  const int64_t partitions = given(placement.partitions, assigned.size());
  require(replicas > 0 && partitions > 0 && replicas <= ir::kMaxDevices / partitions,
          "cannot compile for {} replicas of {} partitions: the limit is {} devices", replicas,
          partitions, ir::kMaxDevices);
  options.replicas = static_cast<int>(replicas);
  options.partitions = static_cast<int>(partitions);
  options.device_ids = sequence(options.device_count());
  if (assigned.empty()) {
    if (options.device_count() == 1 && placement.ordinal > 0)
      options.device_ids = {placement.ordinal};
    return;
  }
  const auto has_every_replica = [&](const Dims& ids) { return std::ssize(ids) == replicas; };
  require(std::ssize(assigned) == partitions &&
              std::all_of(assigned.begin(), assigned.end(), has_every_replica),
          "the device assignment is not for {} replicas of {} partitions", replicas, partitions);
  for (int i = 0; i < options.device_count(); ++i) {
    options.device_ids[i] = assigned[i % partitions][i / partitions];
  }
}

}  // namespace

CompileOptions CompileOptions::parse(std::string_view text) try {
  CompileOptions options{.bytes = std::string(text)};
  Placement placement;
  for (pbf_reader message(options.bytes); message.next();) {
    switch (message.tag_and_type()) {
      case pjrt::bytes(kBuildOptions):
        read_build_options(message.get_message(), placement);
        break;
      case number(kPortable):
        options.portable = message.get_int64() != 0;
        break;
      case pjrt::bytes(kOverride):
        options.overrides.push_back(read_override(message.get_message()));
        break;
      default:
        message.skip();
    }
  }
  place(placement, options);
  return options;
} catch (const protozero::exception& error) {
  invalid("compile_options is not a CompileOptionsProto: {}", error.what());
}

Settings CompileOptions::apply_to(Settings settings) const {
  constexpr std::string_view kPrefix = "nybble_";
  for (const auto& [name, value] : overrides) {
    if (!name.starts_with(kPrefix)) continue;  // XLA's own flags tune XLA.
    require(settings.set(name.substr(kPrefix.size()), value), "unknown compiler option {}", name);
  }
  return settings;
}

std::string CompileOptions::device_assignment() const {
  std::string text;
  protozero::pbf_writer message(text);
  message.add_int32(kReplicaCount, replicas);
  message.add_int32(kPartitionCount, partitions);
  for (int partition = 0; partition < partitions; ++partition) {
    Dims ids;
    for (int i = partition; i < device_count(); i += partitions) ids.push_back(device_ids[i]);
    protozero::pbf_writer(message, kPartitionDevices)
        .add_packed_int64(kDeviceIds, ids.begin(), ids.end());
  }
  return text;
}

}  // namespace nybble::pjrt
