#include "bridge/target.h"

#include <algorithm>
#include <cstring>

namespace nybble::bridge {
namespace {

// Hosts refuse versions below 0.29, and 0.40 is the oldest that every JAX since has been seen to
// take. Otherwise the target's own version is the truest thing to present: a host then avoids
// what the target lacks.
constexpr int kOldestPresented = 40;
// Hosts hang only a profiler's record on a call, and its layout settled here.
constexpr int kFirstVersionWithSettledChains = 49;
// A plugin of an unknown later version wants longer structs, whose new fields default to zero.
constexpr size_t kRoomForLaterFields = 128;

// Fields that an older target can do without. The host loses nothing that it asked for.
constexpr std::string_view kDispensable[] = {
    // Offers, labels, and what older targets always did.
    "kv_try_get_callback", "kv_try_get_user_arg", "call_location",
    "use_major_to_minor_data_layout_for_callbacks",
    // Lists: their lengths tell whether they ask for anything.
    "non_donatable_input_indices", "task_ids", "incarnation_ids", "hlo_output_callbacks", "payload",
    "overridden_serialized_compile_options", "custom_options"};

// In these, every later field is a result, and zero says that it is not known.
bool gains_only_results(Struct which) {
  return which == Struct::Device_MemoryStats_Args || which == Struct::Executable_Serialize_Args ||
         which == Struct::Executable_GetCompiledMemoryStats_Args;
}

bool is_set(const std::byte* field, int size) {
  constexpr uint64_t kZero = 0;
  // A constant size makes the common case one comparison.
  return size == sizeof(kZero) ? std::memcmp(field, &kZero, sizeof(kZero)) != 0
                               : std::memcmp(field, &kZero, size) != 0;
}

const Target* the_target = nullptr;

}  // namespace

Target::Target(const PJRT_Api* api, std::optional<abi::Revision> pinned)
    : Library(api),
      presented_minor_(pinned ? pinned->minor() : std::max(minor(), kOldestPresented)),
      passes_extension_chains_(std::min(minor(), presented_minor_) >=
                               kFirstVersionWithSettledChains) {
  for (size_t i = 0; i < dialects_.size(); ++i) {
    dialects_[i] = {Struct(i), revision()};
    for (const abi::Field& field : dialects_[i].absent_fields()) {
      if (std::ranges::count(kDispensable, field.name) == 0) lost_fields_[i].push_back(field);
    }
  }
}

void* Target::translate(Struct which, void* newest, abi::Scratch& scratch) const {
  const abi::Dialect& own = dialect(which);
  const abi::Head head = *static_cast<abi::Head*>(newest);
  const bool chain_will_do = passes_extension_chains_ || head.extension_start == nullptr;
  const bool may_have_grown = is_newer_than_known() && abi::changes_of(which) != nullptr;
  const bool size_will_do = head.struct_size == own.struct_size()
                                ? own.is_newest() && !may_have_grown
                                : is_newer_than_known();
  if (size_will_do && chain_will_do) return newest;

  for (const abi::Field& field : lost_fields_[abi::index(which)]) {
    std::byte* bytes = static_cast<std::byte*>(newest) + field.offset;
    if (gains_only_results(which)) {
      std::memset(bytes, 0, field.size);
    } else if (is_set(bytes, field.size)) {
      unimplemented("{} sets {}, which the plugin's PJRT {} does not have", abi::info(which).name,
                    field.name, revision().name());
    }
  }
  own.write(newest, &scratch);
  auto& written = *reinterpret_cast<abi::Head*>(&scratch);
  if (passes_extension_chains_) written.extension_start = head.extension_start;
  if (may_have_grown) {
    std::memset(scratch.bytes + own.end(), 0, kRoomForLaterFields);
    written.struct_size += kRoomForLaterFields;
  }
  return &scratch;
}

PJRT_Error* Target::call(Struct function, void* newest) const {
  if (!has(function)) {
    unimplemented("the plugin (PJRT 0.{}) has no {}", minor(), abi::info(function).name);
  }
  abi::Scratch scratch;
  void* args = translate(function, newest, scratch);
  PJRT_Error* error = invoke(function, args);
  if (args != newest) dialect(function).read(args, newest);
  return error;
}

PJRT_Error* Target::for_host(PJRT_Error* error) const {
  if (error == nullptr || !lacks_presented(abi::kFirstVersionWithErrorVtable)) return error;
  return abi::to_pjrt(std::make_exception_ptr(take(error)));
}

abi::ErrorWithPayload Target::take(PJRT_Error* error) const {
  const auto query = [&](auto args) {
    args = abi::sized(args);
    constexpr Struct kFunction = abi::kStructOf<decltype(args)>;
    if (has(kFunction)) call(kFunction, &args);
    return args;
  };
  const auto message = query(PJRT_Error_Message_Args{.error = error, .message = ""});
  const auto code = query(PJRT_Error_GetCode_Args{.error = error}).code;
  abi::Payload payload;
  const auto collect = [](const char* key, size_t key_size, const char* value, size_t value_size,
                          void* list) {
    static_cast<abi::Payload*>(list)->emplace_back(std::string(key, key_size),
                                                   std::string(value, value_size));
  };
  query(PJRT_Error_ForEachPayload_Args{.error = error, .visitor = collect, .user_arg = &payload});
  abi::ErrorWithPayload taken(code, std::string(message.message, message.message_size),
                              std::move(payload));
  query(PJRT_Error_Destroy_Args{.error = error});
  return taken;
}

void set_target(const Target* target) { the_target = target; }
const Target& target() { return *the_target; }

PJRT_Error* forward(Struct function, void* args) {
  return target().for_host(target().call(function, args));
}

bool try_forward(Struct function, void* args) {
  if (!target().has(function)) return false;
  PJRT_Error* error = target().call(function, args);
  if (error == nullptr) return true;
  const abi::ErrorWithPayload taken = target().take(error);
  if (taken.code() != ErrorCode::Unimplemented) throw abi::ErrorWithPayload(taken);
  return false;
}

}  // namespace nybble::bridge
