// A host for tests that link the plugin: any thread may call, and handles free themselves.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "abi/library.h"
#include "abi/values.h"
#include "base/shape.h"

extern "C" const PJRT_Api* GetPjrtApi();

namespace nybble::direct {

using Floats = std::vector<float>;

// Tells what the plugin does on this thread from what the test does.
inline thread_local bool is_in_test_code = false;

template <class Args>
PJRT_Error* try_call(Args& args) {
  static const abi::Library kPlugin(GetPjrtApi());
  args = abi::sized(args);
  const bool was_in_test_code = std::exchange(is_in_test_code, false);
  PJRT_Error* error = kPlugin.invoke(abi::kStructOf<Args>, &args);
  is_in_test_code = was_in_test_code;
  return error;
}

template <class Args>
Args call(Args args) {
  PJRT_Error* error = try_call(args);
  if (error == nullptr) return args;
  PJRT_Error_Message_Args message{.error = error};
  PJRT_Error_GetCode_Args code{.error = error};
  PJRT_Error_Destroy_Args destroy{.error = error};
  try_call(message);
  try_call(code);
  const std::string text(message.message, message.message_size);
  try_call(destroy);
  throw Error(static_cast<ErrorCode>(code.code), text);
}

struct Destroy {
  void operator()(PJRT_Client* x) const { call(PJRT_Client_Destroy_Args{.client = x}); }
  void operator()(PJRT_Buffer* x) const { call(PJRT_Buffer_Destroy_Args{.buffer = x}); }
  void operator()(PJRT_Event* x) const { call(PJRT_Event_Destroy_Args{.event = x}); }
  void operator()(PJRT_Executable* x) const { call(PJRT_Executable_Destroy_Args{.executable = x}); }
  void operator()(PJRT_LoadedExecutable* x) const {
    call(PJRT_LoadedExecutable_Destroy_Args{.executable = x});
  }
  void operator()(PJRT_AsyncHostToDeviceTransferManager* x) const {
    call(PJRT_AsyncHostToDeviceTransferManager_Destroy_Args{.transfer_manager = x});
  }
};
using Buffer = std::unique_ptr<PJRT_Buffer, Destroy>;
using Event = std::unique_ptr<PJRT_Event, Destroy>;
using Program = std::unique_ptr<PJRT_LoadedExecutable, Destroy>;

inline void await(const Event& event) { call(PJRT_Event_Await_Args{.event = event.get()}); }

inline bool is_deleted(const Buffer& buffer) {
  return call(PJRT_Buffer_IsDeleted_Args{.buffer = buffer.get()}).is_deleted;
}

inline Floats values(const Buffer& buffer) {
  PJRT_Buffer_ToHostBuffer_Args args{.src = buffer.get()};
  args.dst_size = call(args).dst_size;
  Floats result(args.dst_size / sizeof(float));
  args.dst = result.data();
  await(Event(call(args).event));
  return result;
}

// What a call of a program with one result gives each device.
struct Results {
  std::vector<Buffer> buffers;
  std::vector<Event> done;
};

// Takes a list of arguments for each device.
inline Results start(const Program& program, const std::vector<std::vector<PJRT_Buffer*>>& lists) {
  std::vector<PJRT_Buffer*> outputs(lists.size());
  std::vector<PJRT_Event*> events(lists.size());
  std::vector<PJRT_Buffer* const*> argument_lists(lists.size());
  std::vector<PJRT_Buffer**> output_lists(lists.size());
  for (size_t i = 0; i < lists.size(); ++i) {
    argument_lists[i] = lists[i].data();
    output_lists[i] = &outputs[i];
  }
  call(PJRT_LoadedExecutable_Execute_Args{.executable = program.get(),
                                          .argument_lists = argument_lists.data(),
                                          .num_devices = lists.size(),
                                          .num_args = lists[0].size(),
                                          .output_lists = output_lists.data(),
                                          .device_complete_events = events.data()});
  return {{outputs.begin(), outputs.end()}, {events.begin(), events.end()}};
}

inline Buffer run(const Program& program, const std::vector<PJRT_Buffer*>& arguments) {
  return std::move(start(program, {arguments}).buffers[0]);
}

// A buffer whose data comes later.
struct Promised {
  void fill(const Floats& data) const {
    await(Event(call(PJRT_AsyncHostToDeviceTransferManager_TransferData_Args{
                         .transfer_manager = manager.get(),
                         .data = data.data(),
                         .transfer_size = std::ssize(data) * 4,
                         .is_last_transfer = true})
                    .done_with_h2d_transfer));
  }

  std::unique_ptr<PJRT_AsyncHostToDeviceTransferManager, Destroy> manager;
  Buffer buffer;
};

class Client {
 public:
  explicit Client(const std::string& tier = "auto", int devices = 1) {
    const PJRT_NamedValue options[] = {abi::named_integer("threads", 3),
                                       abi::named_integer("devices", devices),
                                       abi::sized(PJRT_NamedValue{.name = "tier",
                                                                  .name_size = 4,
                                                                  .type = PJRT_NamedValue_kString,
                                                                  .string_value = tier.data(),
                                                                  .value_size = tier.size()})};
    client_.reset(
        call(PJRT_Client_Create_Args{.create_options = options, .num_options = 3}).client);
  }

  PJRT_Client* get() const { return client_.get(); }
  PJRT_Device* device(int id) const {
    return call(PJRT_Client_LookupDevice_Args{.client = get(), .id = id}).device;
  }

  Program compile(std::string code, char replicas = 1) const {
    const PJRT_Program program = abi::sized(PJRT_Program{
        .code = code.data(), .code_size = code.size(), .format = "mlir", .format_size = 4});
    const char options[] = {0x1a, 2, 0x20, replicas};  // A CompileOptionsProto.
    return Program(call(PJRT_Client_Compile_Args{.client = get(),
                                                 .program = &program,
                                                 .compile_options = options,
                                                 .compile_options_size = sizeof(options)})
                       .executable);
  }

  Buffer put(std::span<const float> data, int id = 0,
             PJRT_HostBufferSemantics semantics = {}) const {
    const int64_t count = std::ssize(data);
    const auto made = call(PJRT_Client_BufferFromHostBuffer_Args{.client = get(),
                                                                 .data = data.data(),
                                                                 .type = PJRT_Buffer_Type_F32,
                                                                 .dims = &count,
                                                                 .num_dims = 1,
                                                                 .host_buffer_semantics = semantics,
                                                                 .device = device(id)});
    Destroy()(made.done_with_host_buffer);
    return Buffer(made.buffer);
  }

  Promised promise(int64_t count) const {
    PJRT_ShapeSpec spec = abi::sized(
        PJRT_ShapeSpec{.dims = &count, .num_dims = 1, .element_type = PJRT_Buffer_Type_F32});
    Promised promised;
    promised.manager.reset(
        call(PJRT_Client_CreateBuffersForAsyncHostToDevice_Args{
                 .client = get(),
                 .shape_specs = &spec,
                 .num_shape_specs = 1,
                 .memory = call(PJRT_Device_DefaultMemory_Args{.device = device(0)}).memory})
            .transfer_manager);
    promised.buffer.reset(call(PJRT_AsyncHostToDeviceTransferManager_RetrieveBuffer_Args{
                                   .transfer_manager = promised.manager.get()})
                              .buffer_out);
    return promised;
  }

 private:
  std::unique_ptr<PJRT_Client, Destroy> client_;
};

// x * factor + y, which donates x.
inline std::string scale_and_add(int64_t count, int factor) {
  return fmt::format(R"(
    func.func @main(%x: {0} {{jax.buffer_donor = true}}, %y: {0}) -> {0} {{
      %factor = stablehlo.constant dense<{1}.0> : {0}
      %scaled = stablehlo.multiply %x, %factor : {0}
      %sum = stablehlo.add %scaled, %y : {0}
      return %sum : {0}
    }})",
                     fmt::format("tensor<{}xf32>", count), factor);
}

// The sum over all replicas of a tensor<4xf32>, after the ops in `first`.
inline std::string sum_of_replicas(int replicas, std::string_view first = "") {
  return fmt::format(R"(
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
      {}
      %sum = "stablehlo.all_reduce"(%x) ({{
        ^bb0(%a: tensor<f32>, %b: tensor<f32>):
          %c = stablehlo.add %a, %b : tensor<f32>
          stablehlo.return %c : tensor<f32>
      }}) {{replica_groups = dense<[{}]> : tensor<1x{}xi64>}} : (tensor<4xf32>) -> tensor<4xf32>
      return %sum : tensor<4xf32>
    }})",
                     first, sequence(replicas), replicas);
}

}  // namespace nybble::direct
