// The plugin and the bridge, under hosts of every version.
#include <gtest/gtest.h>

#include <cstring>

#include "abi/values.h"
#include "probe/conventions.h"
#include "scenarios.h"

namespace nybble::probe {
namespace {

using abi::Library;
using abi::Revision;
using abi::Struct;

Revision version(std::string_view text) { return Revision::parse(text); }

Variables strict(const std::string& target, const std::string& presented = "") {
  return {{"NYBBLE_BRIDGE_TARGET", STRICT_PLUGIN_PATH},
          {"MOCK_WRAPS", PLUGIN_PATH},
          {"MOCK_API", target},
          {"NYBBLE_PJRT_API", presented}};
}

Dims stablehlo_version(Host& host) {
  const auto found = host.call(PJRT_Plugin_Attributes_Args{});
  for (const PJRT_NamedValue& value : std::span(found.attributes, found.num_attributes)) {
    if (abi::name_of(value) != abi::kCurrentStableHlo) continue;
    return {value.int64_array_value, value.int64_array_value + value.value_size};
  }
  return {};
}

#define EXPECT_SAYS(text, part) EXPECT_PRED2(contains, text, part)

TEST(History, DeclarationsHaveTheSizesOfTheFacts) {
  const auto fits = [](size_t size, size_t declared) { return (size + 7) / 8 * 8 == declared; };
#define CHECK_OTHER(name) EXPECT_PRED2(fits, PJRT_##name##_STRUCT_SIZE, sizeof(PJRT_##name));
#define CHECK_ARGS(name) CHECK_OTHER(name##_Args)
  NYBBLE_PJRT_FUNCTIONS(CHECK_ARGS)
  NYBBLE_PJRT_OTHER_STRUCTS(CHECK_OTHER)
  EXPECT_EQ(sizeof(PJRT_Api), abi::table_at(Revision::newest()).struct_size);
}

TEST(Plugin, ServesAHostOfEveryRevision) {
  for (Revision revision; revision <= Revision::newest(); ++revision.position) {
    const auto scenario = [&](const Library& plugin) {
      require(plugin.minor() == revision.minor(), "it presents 0.{}", plugin.minor());
      require(plugin.struct_size() == abi::table_at(revision).struct_size, "wrong table size");
      require(revision.minor() > 50 || plugin.extensions().empty(), "it lists extensions");
      Host host(plugin, revision);
      negate_int4(host);
      call_essential_functions(host);
    };
    EXPECT_EQ(with_library(PLUGIN_PATH, {{"NYBBLE_PJRT_API", revision.name()}}, scenario), "ok")
        << revision.name();
  }
}

TEST(Plugin, TellsStructsApartOnEachCall) {
  const auto scenario = [](const Library& plugin) {
    for (Revision revision = Revision::newest(); revision.position >= 0; --revision.position) {
      Host host(plugin, revision);
      negate_int4(host);
      host.call(PJRT_Device_MemoryStats_Args{.device = host.device()});
      host.call(PJRT_Client_Destroy_Args{.client = host.client()});
    }
    Host future(plugin, Revision::newest(), 200);
    negate_int4(future);
    call_essential_functions(future);
  };
  EXPECT_EQ(with_library(PLUGIN_PATH, {}, scenario), "ok");
}

// Written out by hand, so that it does not lean on the data that it tests.
TEST(Plugin, ReadsTheBufferArgumentsOfVersion22) {
  const auto scenario = [](const Library& plugin) {
    Host host(plugin);
    const int32_t value = 42;
    const auto word = [](const void* pointer) { return reinterpret_cast<uint64_t>(pointer); };
    GuardedPage page;
    const uint64_t fields[14] = {112, 0, word(host.client()), word(&value), 4, 0, 0, 0,
                                 0,   0, word(host.device())};
    auto* args = static_cast<uint64_t*>(std::memcpy(page.place(112), fields, 112));
    host.throw_if_error(plugin.entry(Struct::Client_BufferFromHostBuffer_Args)(args));
    host.await(reinterpret_cast<PJRT_Event*>(args[12]));
    require(host.get(reinterpret_cast<PJRT_Buffer*>(args[13])) == Bytes{42, 0, 0, 0}, "wrong");
  };
  EXPECT_EQ(with_library(PLUGIN_PATH, {}, scenario), "ok");
}

TEST(Plugin, NamesAStructThatIsTooShort) {
  const auto call_with_size = [](Struct function, size_t size) {
    return with_library(PLUGIN_PATH, {}, [&](const Library& plugin) {
      GuardedPage page;
      void* args = std::memcpy(page.place(size), &size, sizeof(size));
      Host(plugin).throw_if_error(plugin.entry(function)(args));
    });
  };
  EXPECT_SAYS(
      call_with_size(Struct::Client_Create_Args, 64),
      "PJRT_Client_Create_Args has struct_size 64, but every PJRT version gives it at least 72");
  EXPECT_SAYS(call_with_size(Struct::Buffer_Delete_Args, 8), "Delete_Args has struct_size 8");
}

TEST(Plugin, AnswersTheFunctionsThatOldTablesHad) {
  const auto scenario = [](const Library& plugin) {
    Host host(plugin);
    const Bytes zeros(128);
    const Dims dims = {1, 2, 1, 2, 1, 2, 2};  // One more than fits inline.
    const auto shape = host.call(PJRT_Buffer_OnDeviceTrimmedShape_Args{
        .buffer = host.put(zeros.data(), PJRT_Buffer_Type_BF16, dims)});
    require(
        shape.element_type == 16 && shape.has_layout &&
            Dims(shape.dimensions.heap, shape.dimensions.heap + shape.dimensions.size) == dims &&
            shape.layout.minor_to_major.heap[0] == 6,
        "wrong shape");

    auto* loaded = host.compile("func.func @main() { return }");
    auto* executable =
        host.call(PJRT_LoadedExecutable_GetExecutable_Args{.loaded_executable = loaded}).executable;
    auto* handle =
        host.call(PJRT_Executable_Serialize_Args{.executable = executable}).serialized_executable;
    const auto data =
        host.call(PJRT_SerializedExecutable_Data_Args{.serialized_executable = handle});
    host.call(
        PJRT_Executable_DeserializeAndLoad_Args{.client = host.client(),
                                                .serialized_executable = data.data,
                                                .serialized_executable_size = data.data_size});
    host.call(PJRT_SerializedExecutable_Destroy_Args{.serialized_executable = handle});
  };
  EXPECT_EQ(with_library(PLUGIN_PATH, {{"NYBBLE_PJRT_API", "0.12"}}, scenario), "ok");
}

TEST(Plugin, PadsItsTableForNewerHosts) {
  const auto scenario = [](const Library& plugin) {
    const auto* slots = reinterpret_cast<const abi::Entry*>(abi::open_library(PLUGIN_PATH)() + 1);
    Host(plugin).throw_if_error(slots[200](nullptr));
  };
  EXPECT_SAYS(with_library(PLUGIN_PATH, {}, scenario), "newer than the plugin's PJRT version");
}

TEST(Plugin, ReportsABadVersionSetting) {
  EXPECT_SAYS(with_library(PLUGIN_PATH, {{"NYBBLE_PJRT_API", "0.11"}}, create_client),
              "NYBBLE_PJRT_API is \"0.11\": expected a PJRT version from 0.12 to");
}

TEST(PluginAndBridge, AdvertiseAStableHloThatTheHostCanWrite) {
  for (const char* library : {PLUGIN_PATH, BRIDGE_PATH}) {
    for (const auto& [name, capped] : {std::pair{"0.55", true}, {"0.58", true}, {"0.70", false}}) {
      const auto scenario = [name = name, capped = capped](const Library& plugin) {
        Host host(plugin, version(name));
        host.client();
        require((stablehlo_version(host) == Dims{1, 7, 8}) == capped, "{}",
                stablehlo_version(host));
      };
      EXPECT_EQ(with_library(library, {{"NYBBLE_BRIDGE_TARGET", PLUGIN_PATH}}, scenario), "ok");
    }
  }
}

TEST(Bridge, PutsANewHostOnAStrictPluginOfEveryVersion) {
  for (int minor = 12; minor <= PJRT_API_MINOR; ++minor) {
    const auto scenario = [](const Library& bridge) {
      Host host(bridge, Revision::newest(), 64);
      negate_int4(host);
      call_essential_functions(host);
    };
    EXPECT_EQ(with_library(BRIDGE_PATH, strict(fmt::format("0.{}", minor)), scenario), "ok")
        << minor;
  }
}

TEST(Bridge, PutsAHostOfEveryVersionOnAStrictNewPlugin) {
  for (int minor = 12; minor <= PJRT_API_MINOR; ++minor) {
    const auto scenario = [](const Library& bridge) {
      Host host(bridge);
      negate_int4(host);
      call_essential_functions(host);
    };
    const auto variables = strict(Revision::newest().name(), fmt::format("0.{}", minor));
    EXPECT_EQ(with_library(BRIDGE_PATH, variables, scenario), "ok") << minor;
  }
}

TEST(Bridge, ServesAPluginThatIsNewerThanItself) {
  const auto later = [](const std::string& presented) {
    Variables variables = strict(Revision::newest().name(), presented);
    variables["MOCK_LATER"] = "1";
    return variables;
  };
  const auto run = [](const Library& plugin) {
    Host host(plugin);
    negate_int4(host);
    call_essential_functions(host);
  };
  EXPECT_SAYS(with_library(STRICT_PLUGIN_PATH, later(""), run), "Unexpected PJRT_Client_Create");
  for (const char* presented : {"", "0.23", "0.70", "0.114"})
    EXPECT_EQ(with_library(BRIDGE_PATH, later(presented), run), "ok") << presented;

  const auto call_later_function = [](const Library& bridge) {
    require(bridge.minor() > PJRT_API_MINOR, "it presents 0.{}", bridge.minor());
    Host(bridge).throw_if_error(bridge.later_functions().at(0)(nullptr));
  };
  EXPECT_SAYS(with_library(BRIDGE_PATH, later(""), call_later_function), "a later function");
}

TEST(Bridge, MakesAnOldPluginKeepEveryConventionOfTheNewestVersion) {
  for (const auto& [target, flaw] :
       {std::pair{"0.23", ""}, {"0.55", ""}, {"0.70", "no_memories"}}) {
    Variables variables = strict(target, Revision::newest().name());
    variables["MOCK_FLAW"] = flaw;
    for (const Convention& convention : conventions()) {
      EXPECT_EQ(with_library(BRIDGE_PATH, variables, convention.check), "ok")
          << target << ' ' << convention.name;
    }
  }
}

TEST(Bridge, RefusesWhatThePluginCannotHonour) {
  const auto through = [](const char* target, const auto& scenario) {
    return with_library(BRIDGE_PATH, strict(target), [&](const Library& bridge) {
      Host host(bridge, Revision::newest());
      scenario(host);
    });
  };
  const int64_t zero = 0;
  const auto keep_an_input = [&](Host& host) {
    host.execute(host.compile("func.func @main() { return }"), {},
                 {.non_donatable_input_indices = &zero, .num_non_donatable_input_indices = 1});
  };
  EXPECT_SAYS(through("0.38", keep_an_input), "sets num_non_donatable_input_indices");
  EXPECT_EQ(through("0.40", keep_an_input), "ok");
  const auto pass_options = [](size_t count) {
    return [count](Host& host) {
      const PJRT_NamedValue option = abi::named_integer("seed", 1);
      host.execute(host.compile("func.func @main() { return }"), {},
                   {.custom_options = &option, .num_custom_options = count});
    };
  };
  EXPECT_SAYS(through("0.114", pass_options(1)), "sets num_custom_options");
  EXPECT_EQ(through("0.114", pass_options(0)), "ok");
  EXPECT_EQ(through("0.116", pass_options(1)), "ok");
  EXPECT_SAYS(through("0.40", [&](Host& host) { host.put(&zero, PJRT_Buffer_Type_S2, {}); }),
              "PJRT 0.40 has no PJRT_Buffer_Type 24");
  EXPECT_SAYS(through("0.40", [](Host& host) { host.call(PJRT_Event_Create_Args{}); }),
              "has no PJRT_Event_Create");

  const auto view_in = [](size_t kind) {
    return [kind](Host& host) {
      static float value = 0;
      host.call(PJRT_Client_CreateViewOfDeviceBuffer_Args{
          .client = host.client(),
          .device_buffer_ptr = &value,
          .element_type = PJRT_Buffer_Type_F32,
          .memory = host.call(PJRT_Device_AddressableMemories_Args{.device = host.device()})
                        .memories[kind]});
    };
  };
  EXPECT_EQ(through("0.55", view_in(0)), "ok");
  EXPECT_SAYS(through("0.55", view_in(1)), "reaches only a device's default memory");
}

TEST(Bridge, ZeroesResultsThatThePluginDoesNotKnow) {
  const auto scenario = [](const Library& bridge) {
    Host host(bridge, Revision::newest());
    const auto stats = host.call(
        PJRT_Device_MemoryStats_Args{.device = host.device(), .peak_allocated_bytes_is_set = true});
    require(stats.peak_bytes_in_use_is_set && !stats.peak_allocated_bytes_is_set, "wrong flags");
    require(stablehlo_version(host) == Dims{0, 9, 0}, "{}", stablehlo_version(host));
  };
  EXPECT_EQ(with_library(BRIDGE_PATH, strict("0.40"), scenario), "ok");
}

TEST(Bridge, GivesErrorsInCallbacksTheVtableThatItsVersionPromises) {
  const auto scenario = [](const Library& bridge) {
    Host host(bridge);
    PJRT_Buffer* buffer = host.put("x", PJRT_Buffer_Type_U8, {});
    host.call(PJRT_Buffer_Delete_Args{.buffer = buffer});
    PJRT_Error* error = nullptr;
    host.call(PJRT_Event_OnReady_Args{
        .event = host.call(PJRT_Buffer_ReadyEvent_Args{.buffer = buffer}).event,
        .callback = [](PJRT_Error* given, void* kept) { *static_cast<PJRT_Error**>(kept) = given; },
        .user_arg = static_cast<void*>(&error)});
    require(error->vtable->get_code(error) == PJRT_Error_Code_INVALID_ARGUMENT, "wrong code");
    host.throw_if_error(error);
  };
  EXPECT_SAYS(with_library(BRIDGE_PATH, strict("0.70", "0.112"), scenario), "deleted or donated");
}

TEST(Bridge, PassesOnlyExtensionsWhoseLayoutsAgree) {
  const auto lists = [](const char* presented, int type) {
    const auto scenario = [&](const Library& bridge) {
      require(std::ranges::count(bridge.extensions(), type, &abi::ExtensionNode::type) == 1, "no");
    };
    // Loaded first, the plugin stays at the newest version.
    return run_isolated([&] {
             abi::open_library(PLUGIN_PATH)();
             return with_library(
                 BRIDGE_PATH,
                 {{"NYBBLE_BRIDGE_TARGET", PLUGIN_PATH}, {"NYBBLE_PJRT_API", presented}}, scenario);
           }).text == "ok";
  };
  EXPECT_TRUE(lists("", PJRT_Extension_Type_Layouts));
  EXPECT_TRUE(lists("0.55", PJRT_Extension_Type_Layouts));
  EXPECT_FALSE(lists("0.40", PJRT_Extension_Type_Layouts));
  EXPECT_TRUE(lists("0.112", PJRT_Extension_Type_FFI));
  EXPECT_FALSE(lists("0.70", PJRT_Extension_Type_FFI));

  const auto old_host = [](const Library& bridge) {
    const auto has_ffi = [&] {
      return std::ranges::count(bridge.extensions(), PJRT_Extension_Type_FFI,
                                &abi::ExtensionNode::type);
    };
    require(has_ffi() == 1, "a new host would have no FFI");
    Host(bridge, version("0.55")).client();
    require(has_ffi() == 0, "an old host has the new FFI");
  };
  EXPECT_EQ(with_library(BRIDGE_PATH, {{"NYBBLE_BRIDGE_TARGET", PLUGIN_PATH}}, old_host), "ok");
}

TEST(Bridge, CompletesTheKeyValueStoreOfAnOldHost) {
  const auto scenario = [](const Library& bridge) {
    const auto never_there = [](PJRT_KeyValueGetCallback_Args* args) {
      return (*args->callback_error)(PJRT_Error_Code_DEADLINE_EXCEEDED, "timed out", 9);
    };
    Host host(bridge, version("0.55"));
    PJRT_Client_Create_Args create{.kv_get_callback = never_there};
    PJRT_Error* error = host.try_call(create);
    require(host.call(PJRT_Error_GetCode_Args{.error = error}).code == PJRT_Error_Code_NOT_FOUND,
            "the plugin was not told that the key is absent");
  };
  Variables variables = strict("0.70");
  variables["MOCK_FLAW"] = "needs_peers";
  EXPECT_EQ(with_library(BRIDGE_PATH, variables, scenario), "ok");
}

TEST(Bridge, TranslatesArraysOfStructs) {
  const auto processes = [](const char* host_version) {
    return [host_version](const Library& bridge) {
      // Tasks 0 and 1, with a size in front from 0.75/2 on.
      std::vector<uint64_t> words = {0, 0, 0, 0, 0, 1, 0, 0, 0, 0};
      if (version(host_version) > version("0.75/1")) words = {48, 0, 0, 0, 0, 0, 48, 1, 0, 0, 0, 0};
      Host host(bridge, version(host_version));
      host.call(PJRT_Client_UpdateGlobalProcessInfo_Args{
          .client = host.client(),
          .process_infos = reinterpret_cast<PJRT_ProcessInfo*>(words.data()),
          .num_process_infos = 2});
    };
  };
  EXPECT_EQ(with_library(BRIDGE_PATH, strict("0.73"), processes("0.112")), "ok");
  EXPECT_EQ(with_library(BRIDGE_PATH, strict("0.112"), processes("0.73")), "ok");

  const auto longer_options = [](const Library& bridge) {
    struct Longer {
      PJRT_NamedValue value;
      int64_t later_field;
    };
    Longer options[] = {{abi::named_integer("threads", 1)}, {abi::named_integer("devices", 3)}};
    for (Longer& option : options) option.value.struct_size = sizeof(Longer);
    Host host(bridge);
    PJRT_Client* client =
        host.call(PJRT_Client_Create_Args{.create_options = &options[0].value, .num_options = 2})
            .client;
    require(host.call(PJRT_Client_Devices_Args{.client = client}).num_devices == 3,
            "lost an option");
  };
  EXPECT_EQ(with_library(BRIDGE_PATH, strict("0.70"), longer_options), "ok");
}

TEST(Bridge, SaysWhyItHasNoPlugin) {
  const auto with_target = [](const char* path) {
    return with_library(BRIDGE_PATH, {{"NYBBLE_BRIDGE_TARGET", path}}, create_client);
  };
  EXPECT_SAYS(with_target(""), "set NYBBLE_BRIDGE_TARGET");
  EXPECT_SAYS(with_target("/no/such/plugin.so"), "cannot load the plugin: /no/such/plugin.so");
  EXPECT_SAYS(with_target("libm.so.6"), "has no GetPjrtApi");
  EXPECT_SAYS(with_target(BRIDGE_PATH), "the bridge itself");
}

}  // namespace
}  // namespace nybble::probe
