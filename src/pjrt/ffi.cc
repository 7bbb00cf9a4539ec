// The FFI extension, through which a host registers the handlers of custom calls.
#include <algorithm>

#include "abi/front.h"
#include "pjrt/arguments.h"
#include "pjrt/execute_context.h"
#include "pjrt/functions.h"
#include "pjrt/python_signals.h"
#include "runtime/ffi/registry.h"

namespace nybble::pjrt {
namespace {

using runtime::ffi::Stage;

// PJRT carries only a handler's execute stage. The others come as a suffix of the platform's name.
Stage stage_of(std::string_view platform) {
  if (platform.ends_with("/instantiate")) return Stage::Instantiate;
  if (platform.ends_with("/prepare")) return Stage::Prepare;
  if (platform.ends_with("/initialize")) return Stage::Initialize;
  return Stage::Execute;
}

void register_handler(PJRT_FFI_Register_Handler_Args& args) {
  const std::string target(abi::text_of(args.target_name, args.target_name_size, "target_name"));
  const auto platform = abi::text_of(args.platform_name, args.platform_name_size, "platform_name");
  if (platform == "nybble/python")
    return listen_to_python(need(static_cast<PythonSignals*>(args.handler), "handler"));
  if (platform.ends_with("/untyped")) return runtime::ffi::register_untyped(target, args.handler);
  runtime::ffi::register_handler(target, stage_of(platform),
                                 reinterpret_cast<runtime::ffi::Handler*>(args.handler));
}

void register_type(PJRT_FFI_Type_Register_Args& args) {
  args.type_id = runtime::ffi::register_type(
      std::string(abi::text_of(args.type_name, args.type_name_size, "type_name")), args.type_id,
      args.type_info != nullptr ? args.type_info->deleter : nullptr);
}

void add_user_data(PJRT_FFI_UserData_Add_Args& args) {
  std::vector<runtime::UserData>& all = need(args.context, "context").user_data;
  const int64_t type = args.user_data.type_id;
  if (std::ranges::count(all, type, &runtime::UserData::type) > 0) {
    fail(ErrorCode::AlreadyExists, "the execution context already has data of type {}", type);
  }
  all.push_back({type, args.user_data.data});
}

}  // namespace

PJRT_Extension_Base* ffi_extension(PJRT_Extension_Base* next) {
  using abi::guarded;
  static PJRT_FFI_Extension extension{
      {PJRT_FFI_Extension_STRUCT_SIZE, PJRT_Extension_Type_FFI, next},
      guarded<register_type>,
      guarded<add_user_data>,
      guarded<register_handler>};
  return &extension.base;
}

}  // namespace nybble::pjrt
