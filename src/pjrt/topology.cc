#include "pjrt/topology.h"

#include <charconv>
#include <cstring>
#include <numeric>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/join.h"
#include "base/xla_types.h"
#include "ir/devices.h"
#include "pjrt/arguments.h"
#include "pjrt/functions.h"
#include "pjrt/result_settings.h"

PJRT_TopologyDescription::PJRT_TopologyDescription(const nybble::Settings& settings,
                                                   nybble::Dims counts, int64_t own_process)
    : settings(settings),
      platform_version(nybble::pjrt::platform_version(settings)),
      device_counts(std::move(counts)),
      own_process(own_process) {
  nybble::require(
      std::reduce(device_counts.begin(), device_counts.end()) <= nybble::ir::kMaxDevices,
      "the processes have more than {} devices in all", nybble::ir::kMaxDevices);
  // JAX's colocated_python looks for this kind. Its own CPU serves it only in one process.
  const std::string_view kind = device_counts.size() > 1 ? "cpu" : "nybble";
  for (int process = 0; process < std::ssize(device_counts); ++process) {
    const std::string place = device_counts.size() > 1 ? fmt::format(", process={}", process) : "";
    for (int64_t i = 0; i < device_counts[process]; ++i) {
      const auto id = static_cast<int>(devices.size());
      devices.push_back({id, process, kind, fmt::format("NybbleDevice(id={}{})", id, place)});
    }
  }
  for (PJRT_DeviceDescription& device : devices) device_handles.push_back(&device);
}

namespace nybble::pjrt {
namespace {

// Hosts parse a topology as XLA's PjRtTopologyDescriptionProto, whose own part is an Any.
enum TopologyField { kPlatformName = 2, kVersion = 3, kOwnPart = 9 };
enum AnyField { kTypeUrl = 1, kValue = 2 };
constexpr const char* kOwnType = "nybble/device_count";

std::string serialize(const PJRT_TopologyDescription& topology) {
  std::string own_part;
  protozero::pbf_writer any(own_part);
  any.add_string(kTypeUrl, kOwnType);
  any.add_string(kValue, joined(topology.device_counts, ","));

  std::string bytes;
  protozero::pbf_writer message(bytes);
  message.add_string(kPlatformName, topology.settings.platform);
  message.add_string(kVersion, topology.platform_version);
  message.add_message(kOwnPart, own_part);
  return bytes;
}

PJRT_TopologyDescription* deserialize(std::string_view bytes) try {
  constexpr auto kBytes = protozero::pbf_wire_type::length_delimited;
  const auto field = [](std::string_view message, int tag) {
    protozero::pbf_reader reader(message.data(), message.size());
    return reader.next(tag, kBytes) ? reader.get_string() : std::string();
  };
  const std::string own_part = field(bytes, kOwnPart);
  require(field(own_part, kTypeUrl) == kOwnType, "the topology was not serialised by Nybble");
  Settings settings = Settings::from_environment();
  settings.platform = field(bytes, kPlatformName);
  const std::string text = field(own_part, kValue);
  Dims counts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    counts.push_back(device_count_in(std::string_view(text).substr(start, end - start)));
    start = end + 1;
  }
  return new PJRT_TopologyDescription(
      with_result_settings(std::move(settings), result_settings_in(field(bytes, kVersion))),
      counts);
} catch (const protozero::exception& error) {
  invalid("the serialised topology is damaged: {}", error.what());
}

// XLA's ShapeProto, with the one layout that we have.
std::string shape_proto(const Shape& shape, int memory_kind) {
  enum ShapeField { kElementType = 2, kDimensions = 3, kLayout = 5, kIsDynamic = 6 };
  enum LayoutField { kMinorToMajor = 1, kElementBits = 7, kMemorySpace = 8 };
  constexpr int kHostMemorySpace = 5;

  const auto dims = reported_dims(shape);
  const auto order = minor_to_major(static_cast<int>(dims.size()));
  std::string layout_bytes;
  protozero::pbf_writer layout(layout_bytes);
  layout.add_packed_int64(kMinorToMajor, order.begin(), order.end());
  if (is_packed(shape.type)) layout.add_int64(kElementBits, bit_width(shape.type));
  if (memory_kind != 0) layout.add_int64(kMemorySpace, kHostMemorySpace);

  std::string bytes;
  protozero::pbf_writer message(bytes);
  message.add_enum(kElementType, xla_code(shape.type));
  message.add_packed_int64(kDimensions, dims.begin(), dims.end());
  if (shape.type != ElementType::Token) message.add_message(kLayout, layout_bytes);
  for (size_t i = 0; i < dims.size(); ++i) message.add_bool(kIsDynamic, false);
  return bytes;
}

void canonical_shape(PJRT_TopologyDescription_MakeCanonicalShapeForMemorySpace_Args& args) {
  const int kind = args.memory_space_kind_id;
  require(kind >= 0 && kind < std::ssize(kMemoryKinds), "no memory has the kind id {}", kind);
  const Shape shape = read_shape(args.element_type, args.dims, args.num_dims);
  require_row_major(args.layout, shape);
  const std::string bytes = shape_proto(shape, kind);
  char* copy = new char[bytes.size()];
  std::copy(bytes.begin(), bytes.end(), copy);
  lend({copy, bytes.size()}, args.serialized_shape, args.serialized_shape_size);
  args.serialized_shape_deleter = [](const char* freed) { delete[] freed; };
}

void add_description_functions(abi::Handlers& handlers) {
  handlers.add([](PJRT_DeviceDescription_Id_Args& args) {
    args.id = need(args.device_description, "device_description").id;
  });
  handlers.add([](PJRT_DeviceDescription_ProcessIndex_Args& args) {
    args.process_index = need(args.device_description, "device_description").process;
  });
  handlers.add([](PJRT_DeviceDescription_Attributes_Args& args) {
    args.attributes = nullptr;
    args.num_attributes = 0;
  });
  handlers.add([](PJRT_DeviceDescription_Kind_Args& args) {
    lend(need(args.device_description, "device_description").kind, args.device_kind,
         args.device_kind_size);
  });
  handlers.add([](PJRT_DeviceDescription_DebugString_Args& args) {
    lend(need(args.device_description, "device_description").text, args.debug_string,
         args.debug_string_size);
  });
  handlers.add([](PJRT_DeviceDescription_ToString_Args& args) {
    lend(need(args.device_description, "device_description").text, args.to_string,
         args.to_string_size);
  });
}

}  // namespace

Settings read_settings(const PJRT_NamedValue* options, size_t count) {
  Settings settings = Settings::from_environment();
  for (const PJRT_NamedValue& option : abi::copy_array(options, count, "create_options")) {
    const std::string_view name = abi::name_of(option);
    // Other names pass: hosts give every plugin the options that were meant for any of them.
    settings.set(name == "cpu_device_count" ? "devices" : name, abi::value_text(option));
  }
  return settings;
}

std::optional<int64_t> integer_option(std::span<const PJRT_NamedValue> options,
                                      std::string_view name) {
  const auto option = std::ranges::find(options, name, abi::name_of);
  if (option == options.end()) return std::nullopt;
  const std::string text = abi::value_text(*option);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  require(error == std::errc() && *end == '\0', "{} is {:?}, not a whole number", name, text);
  return value;
}

int64_t device_count_in(std::string_view text) {
  Settings settings;
  settings.set("devices", text);
  return settings.devices;
}

void add_topology_functions(abi::Handlers& handlers) {
  add_description_functions(handlers);
  handlers.add([](PJRT_TopologyDescription_Create_Args& args) {
    const Settings settings = read_settings(args.create_options, args.num_options);
    args.topology = new PJRT_TopologyDescription(settings, {settings.devices});
  });
  handlers.add([](PJRT_TopologyDescription_Destroy_Args& args) { delete args.topology; });
  handlers.add([](PJRT_TopologyDescription_PlatformName_Args& args) {
    lend(need(args.topology, "topology").settings.platform, args.platform_name,
         args.platform_name_size);
  });
  handlers.add([](PJRT_TopologyDescription_PlatformVersion_Args& args) {
    lend(need(args.topology, "topology").platform_version, args.platform_version,
         args.platform_version_size);
  });
  handlers.add([](PJRT_TopologyDescription_GetDeviceDescriptions_Args& args) {
    lend(need(args.topology, "topology").device_handles, args.descriptions, args.num_descriptions);
  });
  handlers.add([](PJRT_TopologyDescription_Attributes_Args& args) {
    args.attributes = nullptr;
    args.num_attributes = 0;
  });
  handlers.add([](PJRT_TopologyDescription_Serialize_Args& args) {
    give(serialize(need(args.topology, "topology")), args.serialized_bytes,
         args.serialized_bytes_size, args.serialized_topology, args.serialized_topology_deleter);
  });
  handlers.add([](PJRT_TopologyDescription_Deserialize_Args& args) {
    args.topology = deserialize(abi::text_of(args.serialized_topology,
                                             args.serialized_topology_size, "serialized_topology"));
  });
  handlers.add([](PJRT_TopologyDescription_Fingerprint_Args& args) {
    args.fingerprint = std::hash<std::string>()(serialize(need(args.topology, "topology")));
  });
  handlers.add([](PJRT_TopologyDescription_GetMemorySpaceKindIds_Args& args) {
    static constexpr int kIds[std::size(kMemoryKinds)] = {0, 1, 2};
    args.memory_space_kind_ids = kIds;
    args.num_memory_space_kind_ids = std::size(kIds);
  });
  handlers.add<canonical_shape>();
}

}  // namespace nybble::pjrt
