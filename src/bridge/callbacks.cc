#include <memory>

#include "bridge/parts.h"
#include "bridge/target.h"

namespace nybble::bridge {
namespace {

abi::Handlers own_error_functions;

// The host holds errors of the bridge's and of the target's.
template <class Args>
PJRT_Error* ask_owner(Args& args) {
  constexpr Struct kFunction = abi::kStructOf<Args>;
  if (args.error == nullptr || abi::is_own_error(args.error)) {
    return own_error_functions[kFunction](&args);
  }
  if constexpr (kFunction == Struct::Error_ForEachPayload_Args) {
    // An error from this would be asked for its own payload, for ever.
    try_forward(args);
    return nullptr;
  }
  return forward(args);
}

PJRT_Error* on_ready(PJRT_Event_OnReady_Args& args) {
  struct Waiter {
    PJRT_Event_OnReadyCallback callback;
    void* user_arg;
  };
  auto* waiter = new Waiter{args.callback, args.user_arg};
  const Replacement user_arg(args.user_arg, waiter);
  const Replacement callback(args.callback, [](PJRT_Error* error, void* data) {
    const std::unique_ptr<Waiter> host(static_cast<Waiter*>(data));
    host->callback(target().for_host(error), host->user_arg);
  });
  PJRT_Error* error = forward(args);
  if (error != nullptr) delete waiter;
  return error;
}

// The host calls the target's function once, with a struct of the host's own size.
template <class Args>
void intercept(void (*&callback)(Args*), void*& callback_data) {
  struct Original {
    void (*callback)(Args*);
    void* data;
  };
  callback_data = new Original{callback, callback_data};
  callback = [](Args* given) {
    const std::unique_ptr<Original> original(static_cast<Original*>(given->callback_data));
    Args args = abi::sized(*given);
    args.callback_data = original->data;
    original->callback(&args);
  };
}

struct BlockingStore {
  PJRT_KeyValueGetCallback get;
  void* user_arg;
};

PJRT_Error* try_get(PJRT_KeyValueTryGetCallback_Args* args) try {
  const auto& store = *static_cast<BlockingStore*>(args->user_arg);
  PJRT_CallbackError make_error = abi::make_error;
  auto get = abi::sized(PJRT_KeyValueGetCallback_Args{.key = args->key,
                                                      .key_size = args->key_size,
                                                      .timeout_in_ms = 1,
                                                      .callback_error = &make_error,
                                                      .user_arg = store.user_arg});
  abi::throw_own_error(store.get(&get));
  args->value = get.value;
  args->value_size = get.value_size;
  args->value_deleter_callback = get.value_deleter_callback;
  return nullptr;
} catch (const Error& error) {
  const std::string_view message = error.what();
  const ErrorCode code =
      error.code() == ErrorCode::DeadlineExceeded ? ErrorCode::NotFound : error.code();
  return (*args->callback_error)(PJRT_Error_Code(code), message.data(), message.size());
}

}  // namespace

void supply_try_get(PJRT_Client_Create_Args& args) {
  if (args.kv_get_callback == nullptr || args.kv_try_get_callback != nullptr) return;
  if (!target().dialect(Struct::Client_Create_Args).is_newest()) return;
  args.kv_try_get_callback = try_get;
  // Never freed: the target's threads may use it until some time after the client has gone.
  args.kv_try_get_user_arg = new BlockingStore{args.kv_get_callback, args.kv_get_user_arg};
}

void add_callbacks(abi::Handlers& handlers) {
  abi::add_error_functions(own_error_functions);
  handlers.add<ask_owner<PJRT_Error_Destroy_Args>>();
  handlers.add<ask_owner<PJRT_Error_Message_Args>>();
  handlers.add<ask_owner<PJRT_Error_GetCode_Args>>();
  handlers.add<ask_owner<PJRT_Error_ForEachPayload_Args>>();
  if (target().lacks_presented(abi::kFirstVersionWithErrorVtable)) handlers.add<on_ready>();
  if (target().is_newer_than_known()) return;

  handlers.add([](PJRT_Buffer_CopyRawToHostFuture_Args& args) {
    PJRT_Error* error = forward(args);
    if (error == nullptr) intercept(args.future_ready_callback, args.callback_data);
    return error;
  });
  handlers.add([](PJRT_Buffer_DonateWithControlDependency_Args& args) {
    PJRT_Error* error = forward(args);
    if (error == nullptr) intercept(args.dependency_ready_callback, args.callback_data);
    return error;
  });
}

}  // namespace nybble::bridge
