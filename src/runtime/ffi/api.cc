// The functions through which a handler calls back. Each takes a struct of arguments.
#include <algorithm>
#include <cstdlib>

#include "runtime/ffi/context.h"
#include "runtime/ffi/registry.h"
#include "runtime/spare_threads.h"

namespace nybble::runtime::ffi {
namespace {

// Ends a call with an error for the handler to own, as no exception may reach it.
template <class Args>
Error* guarded(Args* args) {
  try {
    args->call();
    return nullptr;
  } catch (const Error& error) {
    return new Error(error);
  } catch (const std::bad_alloc&) {
    return new Error(ErrorCode::ResourceExhausted, "out of memory");
  } catch (const std::exception& error) {
    return new Error(ErrorCode::Internal, error.what());
  }
}

struct Call {
  size_t struct_size;
  void* extensions;
};

struct CallInContext : Call {
  Context* context;
};

struct CreateError : Call {
  const char* message;
  ErrorCode code;
};

struct DescribeError : Call {
  Error* error;
  const char* message;
  ErrorCode code;  // From version 0.4.
};

struct DestroyError : Call {
  Error* error;
};

Error* create_error(CreateError* args) {
  return new Error(args->code, args->message != nullptr ? args->message : "");
}

void describe_error(DescribeError* args) {
  args->message = args->error->what();
  if (args->struct_size > sizeof(DestroyError) + sizeof(args->message)) {
    args->code = args->error->code();
  }
}

void destroy_error(DestroyError* args) { delete args->error; }

struct Register : Call {
  void call() const { unimplemented("register handlers and types through PJRT's FFI extension"); }
};

struct GetStream : Call {
  void call() const { unimplemented("Nybble runs on the CPU, which has no streams"); }
};

struct GetUserData : CallInContext {
  const int64_t* type;
  void* data;

  void call() {
    const auto found = std::ranges::find(context->launch.user_data, *type, &UserData::type);
    if (found == context->launch.user_data.end()) {
      fail(ErrorCode::NotFound, "the execution context has no data of type {}", *type);
    }
    data = found->data;
  }
};

struct StateCall : CallInContext {
  Stage stage;
  const int64_t* type;
  void* object;

  State& state() const {
    const auto index = static_cast<size_t>(stage);
    require(struct_size >= sizeof(StateCall) && index < context->states.size(),
            "a handler with state must be built for version 0.3 of the FFI or later");
    return context->states[index];
  }
};

struct SetState : StateCall {
  void call() const {
    State& slot = state();
    Deleter* deleter = find_deleter(*type);
    require(deleter != nullptr, "the type of a handler's state is not registered");
    slot = {*type, std::shared_ptr<void>(object, deleter)};
  }
};

struct GetState : StateCall {
  void call() {
    const State& slot = state();
    require(slot.object && slot.type == *type, "the handler has no state of type {}", *type);
    object = slot.object.get();
  }
};

struct Allocate : CallInContext {
  size_t size;
  size_t alignment;
  void* data;

  void call() {
    if (posix_memalign(&data, std::max(alignment, sizeof(void*)), size) != 0) {
      fail(ErrorCode::ResourceExhausted, "cannot allocate {} bytes aligned to {}", size, alignment);
    }
  }
};

struct Free : CallInContext {
  size_t size;
  void* data;

  void call() const { std::free(data); }
};

struct Schedule : CallInContext {
  void (*task)(void* data);
  void* data;

  void call() const {
    run_on_spare_thread([task = task, data = data] { task(data); });
  }
};

struct CountThreads : CallInContext {
  int64_t* threads;

  void call() const { *threads = context->threads; }
};

struct CreateFuture : Call {
  Future* future;

  void call() { future = new Future; }
};

struct FinishFuture : Call {
  Future* future;

  void call() const { future->set(nullptr); }
};

struct FailFuture : Call {
  Future* future;
  Error* error;

  void call() const { future->set(error); }
};

struct GetRunId : CallInContext {
  int64_t id;

  void call() { id = context->launch.id; }
};

struct GetDevice : CallInContext {
  int32_t device;

  void call() { device = static_cast<int32_t>(context->launch.device); }
};

template <class Args>
struct Entry {
  Error* (*function)(Args*) = guarded<Args>;
};

struct Version : Head<Version> {
  int major = 0;
  int minor = 3;
};

}  // namespace

struct Api : Head<Api> {
  Version version;
  const void* internal = nullptr;
  Error* (*error_create)(CreateError*) = create_error;
  void (*error_describe)(DescribeError*) = describe_error;
  void (*error_destroy)(DestroyError*) = destroy_error;
  Entry<Register> register_handler;
  Entry<GetStream> get_stream;
  Entry<Register> register_type;
  Entry<GetUserData> get_user_data;
  Entry<SetState> set_state;
  Entry<GetState> get_state;
  Entry<Allocate> allocate;
  Entry<Free> free;
  Entry<Schedule> schedule;
  Entry<CountThreads> count_threads;
  Entry<CreateFuture> create_future;
  Entry<FinishFuture> finish_future;
  Entry<FailFuture> fail_future;
  Entry<GetRunId> get_run_id;
  Entry<GetDevice> get_device;
};

const Api* api() {
  static constexpr Api kApi;
  return &kApi;
}

}  // namespace nybble::runtime::ffi
