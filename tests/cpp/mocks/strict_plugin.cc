// A vendor's plugin at its worst: it has one PJRT version, and demands that every struct have
// exactly that version's size. Another plugin does its work.
//
//   MOCK_WRAPS  that plugin
//   MOCK_API    the version, such as 0.23
//   MOCK_FLAW   no_memories, crash_on_load, crash_in_compile, hang_in_create, needs_peers,
//               or needs_strides, which stands in place of the demand for sizes inside layouts
//   MOCK_LATER  if set, it poses as a later version than we know, with one more function and with
//               a field more in two structs
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <utility>

#include "abi/library.h"
#include "abi/translate.h"
#include "base/error.h"

namespace nybble::abi {
namespace {

struct Mock {
  Library inner;
  Revision revision;
  std::string flaw;
  bool is_later;
};
const Mock* mock = nullptr;

std::string variable(const char* name) { return std::getenv(name) ? std::getenv(name) : ""; }

template <class Args>
Args call_inner(Args args) {
  args = sized(args);
  mock->inner.entry(kStructOf<Args>)(&args);
  return args;
}

// Hosts free errors through the inner plugin, so it must make them.
PJRT_Error* make_error(const Error& error) {
  const std::string_view text = error.what();
  PJRT_Event* event = call_inner(PJRT_Event_Create_Args{}).event;
  call_inner(PJRT_Event_Set_Args{.event = event,
                                 .error_code = PJRT_Error_Code(error.code()),
                                 .error_message = text.data(),
                                 .error_message_size = text.size()});
  auto await = sized(PJRT_Event_Await_Args{.event = event});
  PJRT_Error* made = mock->inner.entry(Struct::Event_Await_Args)(&await);
  call_inner(PJRT_Event_Destroy_Args{.event = event});
  return made;
}

// Like XLA's own plugins, a later one takes any struct that is long enough.
void demand_later_size(Struct which, const void* value) {
  if (which != Struct::ExecuteOptions && which != Struct::Client_Create_Args) return;
  uint64_t later_field = 0;
  const size_t own = info(which).size + sizeof later_field;
  require(struct_size_of(value) >= own, "Unexpected {} size: expected {}, got {}", info(which).name,
          own, struct_size_of(value));
  std::memcpy(&later_field, static_cast<const char*>(value) + info(which).size, sizeof later_field);
  require(later_field == 0, "the later field of {} is {}", info(which).name, later_field);
}

void demand_size(Struct which, const void* value) {
  if (mock->is_later) return demand_later_size(which, value);
  const size_t own = Dialect(which, mock->revision).struct_size();
  require(value == nullptr || struct_size_of(value) == own,
          "Unexpected {} size: expected {}, got {}", info(which).name, own,
          value == nullptr ? 0 : struct_size_of(value));
}

void demand_layout(const PJRT_Buffer_MemoryLayout* layout) {
  if (mock->flaw == "needs_strides") return;
  demand_size(Struct::Buffer_MemoryLayout, layout);
  if (layout != nullptr) demand_size(Struct::Buffer_MemoryLayout_Tiled, &layout->tiled);
}

template <class Args>
Args as_newest(const void* args) {
  Args newest{};
  Dialect(kStructOf<Args>, mock->revision).read(args, &newest);
  return newest;
}

void check(Struct function, const void* args) {
  demand_size(function, args);
  const std::string_view name = info(function).name;
  if (mock->flaw == "no_memories" && name.find("Memor") != std::string_view::npos &&
      function != Struct::Buffer_GetMemoryLayout_Args &&
      function != Struct::Buffer_OpaqueDeviceMemoryDataPointer_Args) {
    unimplemented("{} is not implemented", name);
  }
  if (function == Struct::Client_Create_Args) {
    if (mock->flaw == "hang_in_create") pause();
    const auto create = as_newest<PJRT_Client_Create_Args>(args);
    for (size_t i = 0; i < create.num_options; ++i) {
      demand_size(Struct::NamedValue, create.create_options + i);
    }
  } else if (function == Struct::Client_UpdateGlobalProcessInfo_Args) {
    const auto update = as_newest<PJRT_Client_UpdateGlobalProcessInfo_Args>(args);
    const Layout& layout = *changes_of(Struct::ProcessInfo)->at(mock->revision);
    for (size_t task = 0; task < update.num_process_infos; ++task) {
      PJRT_ProcessInfo process{};
      copy_to_newest(layout, reinterpret_cast<std::byte*>(update.process_infos) + task * layout.end,
                     &process);
      require(process.task_id == task, "task {} has the id {}", task, process.task_id);
    }
  } else if (function == Struct::Client_Compile_Args) {
    if (mock->flaw == "crash_in_compile") {
      fmt::print(stderr, "out of \x1b[31mluck\n");
      std::abort();
    }
    demand_size(Struct::Program, as_newest<PJRT_Client_Compile_Args>(args).program);
  } else if (function == Struct::Client_BufferFromHostBuffer_Args) {
    const auto put = as_newest<PJRT_Client_BufferFromHostBuffer_Args>(args);
    demand_layout(put.device_layout);
    require(mock->flaw != "needs_strides" || put.num_byte_strides == put.num_dims, "no strides");
    require(mock->flaw != "no_memories" || put.memory == nullptr, "a memory came from nowhere");
  } else if (function == Struct::Buffer_ToHostBuffer_Args) {
    demand_layout(as_newest<PJRT_Buffer_ToHostBuffer_Args>(args).host_layout);
  } else if (function == Struct::LoadedExecutable_Execute_Args) {
    demand_size(Struct::ExecuteOptions,
                as_newest<PJRT_LoadedExecutable_Execute_Args>(args).options);
  }
}

// A plugin for several processes asks the host's store whether the others have started.
PJRT_Error* look_for_peers(const PJRT_Client_Create_Args& create) {
  // XLA leaves the callbacks uninitialised when it has no store.
  if (variable("MOCK_FLAW") != "needs_peers") return nullptr;
  require(create.kv_try_get_callback != nullptr, "the store has no try_get");
  PJRT_CallbackError callback_error = [](PJRT_Error_Code code, const char* text, size_t size) {
    return make_error(Error(ErrorCode(code), std::string(text, size)));
  };
  auto look = sized(PJRT_KeyValueTryGetCallback_Args{.key = "peers",
                                                     .key_size = 5,
                                                     .callback_error = &callback_error,
                                                     .user_arg = create.kv_try_get_user_arg});
  return create.kv_try_get_callback(&look);
}

PJRT_Error* serve(Struct function, void* args) try {
  if (!returns_nothing(function)) check(function, args);
  if (function == Struct::Plugin_Attributes_Args && mock->revision.minor() < 55) {
    static_cast<PJRT_Plugin_Attributes_Args*>(args)->num_attributes = 0;
    return nullptr;
  }
  if (function == Struct::Client_Create_Args) {
    if (PJRT_Error* error = look_for_peers(as_newest<PJRT_Client_Create_Args>(args))) return error;
  }
  return mock->inner.entry(function)(args);
} catch (const Error& error) {
  return make_error(error);
}

// The version's table, whose slots lead here.
template <size_t... Slot>
const PJRT_Api* make_table(std::index_sequence<Slot...> /*slots*/) {
  constexpr Entry kEntries[] = {[](void* args) { return serve(Struct(Slot), args); }...};
  const Table& layout = table_at(mock->revision);
  struct LaterApi {
    PJRT_Api known;
    Entry later = [](void*) { return make_error(Error(ErrorCode::Unknown, "a later function")); };
  };
  const int minor = mock->revision.minor() + (mock->is_later ? 10 : 0);
  const size_t size = mock->is_later ? sizeof(LaterApi) : layout.struct_size;
  PJRT_Api* api =
      &(new LaterApi{{size, nullptr, sized(PJRT_Api_Version{.minor_version = minor})}})->known;
  auto* slot = reinterpret_cast<Entry*>(&api->PJRT_Error_Destroy);
  for (const Struct function : layout.functions()) {
    *slot++ = mock->inner.has(function) ? kEntries[index(function)] : nullptr;
  }
  return api;
}

const PJRT_Api* load() {
  if (variable("MOCK_FLAW") == "crash_on_load") std::abort();
  // The inner plugin must not take the version that a bridge in front of us is asked to present.
  const std::string pinned = variable("NYBBLE_PJRT_API");
  unsetenv("NYBBLE_PJRT_API");
  mock = new Mock{Library(open_library(variable("MOCK_WRAPS"))()),
                  Revision::parse(variable("MOCK_API")), variable("MOCK_FLAW"),
                  !variable("MOCK_LATER").empty()};
  setenv("NYBBLE_PJRT_API", pinned.c_str(), 1);
  return make_table(std::make_index_sequence<kFunctionCount>());
}

}  // namespace
}  // namespace nybble::abi

extern "C" [[gnu::visibility("default")]] const PJRT_Api* GetPjrtApi() {
  static const PJRT_Api* const kApi = nybble::abi::load();
  return kApi;
}
