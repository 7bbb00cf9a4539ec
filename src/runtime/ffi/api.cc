// The functions through which a handler calls back. Each takes a struct of arguments.
#include <algorithm>
#include <cstdlib>

#include "base/idle_memory.h"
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

// Before version 0.3 these two calls name no stage, and in 0.1 a deleter follows the object, so the
// size does not tell their layouts apart. But no address of a type is as small as a stage.
struct StateCall : CallInContext {
  struct Fields {
    const int64_t* type;
    void* object;
  };
  union {
    struct {
      uint32_t stage;
      Fields fields;
    } staged;
    struct {
      Fields fields;
      Deleter* deleter;
    } early;
  };

  bool is_full_size() const { return struct_size >= sizeof(StateCall); }
  bool has_stage() const { return is_full_size() && staged.stage < alignof(int64_t); }
  Fields& fields() { return has_stage() ? staged.fields : early.fields; }
  State& state() const {
    const size_t stage = has_stage() ? staged.stage : 0;
    require(stage < context->states.size(), "stage {} of a handler has no state here", stage);
    return context->states[stage];
  }
};

struct SetState : StateCall {
  void call() {
    const auto [type, object] = fields();
    Deleter* deleter = is_full_size() && !has_stage() ? early.deleter : find_deleter(*type);
    require(deleter != nullptr, "the type of a handler's state is not registered");
    if (state().object) fail(ErrorCode::FailedPrecondition, "the handler's state is already set");
    state() = {*type, std::shared_ptr<void>(object, deleter)};
  }
};

struct GetState : StateCall {
  void call() {
    const State& slot = state();
    auto& [type, object] = fields();
    require(slot.object && slot.type == *type, "the handler has no state of type {}", *type);
    object = slot.object.get();
  }
};

struct Allocate : CallInContext {
  size_t size;
  size_t alignment;
  void* data;

  void call() {
    data = allocate_aligned(std::max(alignment, kBufferAlignment), size);
    if (data == nullptr) {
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

  void call() {
    const Launch& launch = context->launch;
    const int64_t id = launch.device_ids.empty() ? launch.device : launch.device_ids[launch.device];
    device = context->is_running ? static_cast<int32_t>(id) : -1;
  }
};

// Extensions carry what a GPU has, such as its communicators and command buffers.
struct FindExtension : CallInContext {
  int64_t type;
  const void* extension;

  void call() { extension = nullptr; }
};

struct GetCustomOptions : CallInContext {
  const Attributes* options;

  void call() {
    static constexpr Attributes kNone{};
    options = context->launch.custom_options != nullptr ? context->launch.custom_options : &kNone;
  }
};

struct GetPlaceInGrid : CallInContext {
  int32_t replica;
  int32_t partition;
  int32_t replicas;
  int32_t partitions;

  void call() {
    require(struct_size >= sizeof(GetPlaceInGrid) && context != nullptr,
            "the request for a logical device is too short, or has no context");
    if (!context->is_running) {
      fail(ErrorCode::FailedPrecondition, "a handler has no device while it is instantiated");
    }
    const Launch& launch = context->launch;
    partitions = static_cast<int32_t>(launch.partitions);
    replicas = std::max(static_cast<int32_t>(launch.device_ids.size()) / partitions, 1);
    replica = static_cast<int32_t>(launch.device) / partitions;
    partition = static_cast<int32_t>(launch.device) % partitions;
  }
};

template <class Args>
struct Entry {
  Error* (*function)(Args*) = guarded<Args>;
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
  Entry<FindExtension> find_extension;
  Entry<GetCustomOptions> get_custom_options;
  Entry<GetPlaceInGrid> get_place_in_grid;
};

const Api* api() {
  static constexpr Api kApi;
  return &kApi;
}

}  // namespace nybble::runtime::ffi
