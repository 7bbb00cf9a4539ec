#include "probe/conventions.h"

#include <algorithm>
#include <cstring>

#include "abi/values.h"
#include "base/join.h"
#include "base/os/isolation.h"

namespace nybble::probe {
namespace {

using abi::Library;
using abi::Revision;
using abi::Struct;

constexpr size_t kGrowth = 64;
constexpr float kMatrix[] = {1, 2, 3, 4, 5, 6};

template <class T, size_t N>
void require_values(const Bytes& got, const T (&wanted)[N], std::string_view what) {
  require(got.size() == sizeof(wanted) && std::memcmp(got.data(), wanted, got.size()) == 0,
          "{} came back with other values", what);
}

// A plugin that is newer than we know may rightly want more than the newest known sizes.
Host own_host(const Library& plugin) {
  return {plugin, plugin.revision(), plugin.is_newer_than_known() ? kGrowth : 0};
}

void complete_table(const Library& plugin) {
  std::string empty;
  for (const Struct function : abi::table_at(plugin.revision()).functions()) {
    if (!plugin.has(function)) empty += fmt::format(" {}", abi::info(function).name);
  }
  require(empty.empty(), "these slots are null or cut off:{}", empty);
}

void stablehlo_version(const Library& plugin) {
  const auto found = own_host(plugin).call(PJRT_Plugin_Attributes_Args{});
  const auto list = abi::copy_array(found.attributes, found.num_attributes, "attributes");
  const auto version = std::ranges::find(list, abi::kCurrentStableHlo, abi::name_of);
  require(version != list.end(), "there is no attribute {}", abi::kCurrentStableHlo);
  require(version->type == PJRT_NamedValue_kInt64List && version->value_size == 3,
          "{} is not a list of three integers", abi::kCurrentStableHlo);
}

void grown_without_client(const Library& plugin) {
  Host host(plugin, plugin.revision(), kGrowth);
  PJRT_Plugin_Attributes_Args args{};
  try {
    host.call(args);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Unimplemented) throw;
  }
}

void grown_structs(const Library& plugin) {
  Host host(plugin, std::max(plugin.revision(), Revision::last_of(23).value()), kGrowth);
  run_program(host);
}

// The oldest version that shares today's table, and some that widely used hosts have.
void older_structs(const Library& plugin) {
  for (const int minor : {104, 70, 55, 40, 29}) {
    if (minor >= plugin.minor()) continue;
    Host host(plugin, Revision::last_of(minor).value());
    try {
      host.call(PJRT_Plugin_Attributes_Args{});
      run_program(host);
      host.call(PJRT_Client_Destroy_Args{.client = host.client()});
    } catch (const Error& error) {
      invalid("for a host of PJRT 0.{}, {}", minor, error.what());
    }
  }
}

void short_struct(const Library& plugin) {
  Host host = own_host(plugin);
  host.client();
  GuardedPage page;
  auto* args = static_cast<abi::Head*>(page.place(sizeof(abi::Head)));
  args->struct_size = sizeof(abi::Head);
  const abi::Entry devices = plugin.entry(Struct::Client_Devices_Args);
  require(devices != nullptr, "the plugin has no PJRT_Client_Devices");
  note_step("PJRT_Client_Devices, given a struct of 16 bytes");
  require(devices(args) != nullptr, "PJRT_Client_Devices accepted a struct of 16 bytes");
}

void absent_strides(const Library& plugin) {
  Host host = own_host(plugin);
  require_values(host.get(host.put(kMatrix, PJRT_Buffer_Type_F32, {2, 3})), kMatrix, "f32[2,3]");
  constexpr uint8_t kNybbles[] = {1, 2, 3, 4};
  require_values(host.get(host.put(kNybbles, PJRT_Buffer_Type_S4, {4})), kNybbles, "s4[4]");
}

// Asks for row-major, since a plugin may keep an array in the order that it came in.
Bytes get_row_major(Host& host, PJRT_Buffer* matrix, bool with_sizes = true) {
  constexpr int64_t kOrder[] = {1, 0};
  PJRT_Buffer_MemoryLayout layout{.tiled = {.minor_to_major = kOrder, .minor_to_major_size = 2}};
  if (with_sizes) {
    layout = abi::sized(layout);
    layout.tiled = abi::sized(layout.tiled);
  }
  return host.get(matrix, &layout);
}

void any_strides(const Library& plugin) {
  Host host = own_host(plugin);
  const auto round_trip = [&](const float* first, const Dims& dims, const Dims& strides) {
    return get_row_major(host, host.put(first, PJRT_Buffer_Type_F32, dims, strides));
  };
  require_values<float>(round_trip(kMatrix, {3, 2}, {4, 12}), {1, 4, 2, 5, 3, 6},
                        "a transposed array");
  require_values<float>(round_trip(kMatrix, {2, 3}, {0, 4}), {1, 2, 3, 1, 2, 3},
                        "an array with a stride of zero");
  require_values<float>(round_trip(kMatrix + 3, {2, 3}, {-12, 4}), {4, 5, 6, 1, 2, 3},
                        "an array with a negative stride");
}

void sub_byte_types(const Library& plugin) {
  Host host = own_host(plugin);
  std::vector<std::string> faults;
  for (const ElementTypeInfo& type : element_types()) {
    if (type.bits >= 8) continue;
    if (abi::history().element_types_since[type.pjrt_code] > plugin.revision().position) continue;
    const auto mask = static_cast<uint8_t>((1 << type.bits) - 1);
    Bytes codes(15);
    for (size_t i = 0; i < codes.size(); ++i) codes[i] = (i * 7 + 3) & mask;
    try {
      Bytes back = get_row_major(
          host, host.put(codes.data(), PJRT_Buffer_Type(type.pjrt_code), {3, 5}, {5, 1}));
      for (uint8_t& code : back) code &= mask;
      require(back == codes, "came back with other values");
    } catch (const Error& error) {
      // To say that a type is not supported keeps the convention.
      if (error.code() == ErrorCode::Unimplemented) continue;
      faults.push_back(fmt::format("{}: {}", type.numpy_name, error.what()));
    }
  }
  require(faults.empty(), "{}", joined(faults, "; "));
}

void error_objects(const Library& plugin) {
  Host host = own_host(plugin);
  PJRT_Client_LookupDevice_Args lookup{.client = host.client(), .id = 1 << 30};
  PJRT_Error* error = host.try_call(lookup);
  require(error != nullptr, "PJRT_Client_LookupDevice found a device that does not exist");
  if (plugin.has(Struct::Error_ForEachPayload_Args)) {
    host.call(PJRT_Error_ForEachPayload_Args{
        .error = error, .visitor = [](const char*, size_t, const char*, size_t, void*) {}});
  }
  const PJRT_Error_Code code = host.call(PJRT_Error_GetCode_Args{.error = error}).code;
  if (plugin.minor() < abi::kFirstVersionWithErrorVtable) return;
  note_step("the vtable of a PJRT_Error");
  require(error->vtable != nullptr && error->vtable->get_code(error) == code,
          "a PJRT_Error does not begin with a working vtable");
}

void memory_objects(const Library& plugin) {
  Host host = own_host(plugin);
  PJRT_Memory* memory = host.memory();
  require(memory != nullptr, "the plugin has no memory spaces");
  note_step("the vtable of a PJRT_Memory");
  if (plugin.minor() < abi::kFirstVersionWithMemoryVtable || memory->vtable == nullptr) return;
  static int key;
  memory->vtable->set_user_data(memory, &key, &key, [](void*) {});
  require(memory->vtable->get_user_data(memory, &key) == &key, "a memory lost the host's data");
}

template <void (*Scenario)(Host&)>
void as_own_version(const Library& plugin) {
  Host host = own_host(plugin);
  Scenario(host);
}

constexpr Convention kConventions[] = {
    {"complete_table", "Every slot of its version's table holds a function.", false,
     complete_table},
    {"stablehlo_version", "It says which StableHLO it reads.", false, stablehlo_version},
    {"grown_attributes", "Plugin_Attributes accepts a longer struct.", false, grown_without_client},
    {"runs_a_program", "It serves a host of its own version.", true, as_own_version<run_program>},
    {"grown_structs", "It accepts the longer structs of a newer host.", true, grown_structs},
    {"older_structs", "It accepts an older host's structs, and stays inside them.", true,
     older_structs},
    {"short_struct", "A struct that is too short is an error.", true, short_struct},
    {"absent_strides", "No strides mean a dense, row-major array.", true, absent_strides},
    {"any_strides", "Strides may be transposed, zero or negative.", true, any_strides},
    {"unset_nested_sizes", "It ignores the sizes inside a layout, which hosts leave unset.", true,
     as_own_version<read_with_unset_sizes>},
    {"sub_byte_types", "Narrow types travel one element to a byte, both ways.", true,
     sub_byte_types},
    {"error_objects", "Errors answer for their payload, and from 0.107 have a vtable.", true,
     error_objects},
    {"memory_objects", "It has memory spaces, which from 0.105 begin with a vtable or null.", true,
     memory_objects},
    {"essential_functions", "It has every function that hosts abort without.", true,
     as_own_version<call_essential_functions>},
};

}  // namespace

std::span<const Convention> conventions() { return kConventions; }

void read_with_unset_sizes(Host& host) {
  PJRT_Buffer* matrix = host.put(kMatrix, PJRT_Buffer_Type_F32, {2, 3}, {12, 4});
  require_values(get_row_major(host, matrix, false), kMatrix, "f32[2,3]");
}

void create_client(const Library& plugin) { own_host(plugin).device(); }

}  // namespace nybble::probe
