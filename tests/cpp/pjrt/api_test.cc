// The parts of PJRT that JAX does not reach.
#include <gtest/gtest.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include "abi/values.h"
#include "probe/host.h"

namespace nybble::probe {
namespace {

using Floats = std::vector<float>;
constexpr auto kF32 = PJRT_Buffer_Type_F32;
constexpr int64_t kFour = 4;

constexpr std::string_view kAdd = R"(
  func.func @main(%x: tensor<4xf32> {tf.aliasing_output = 0 : i32}, %y: tensor<4xf32>)
      -> tensor<4xf32> {
    %z = stablehlo.add %x, %y : tensor<4xf32>
    return %z : tensor<4xf32>
  })";
constexpr std::string_view kIdentity =
    "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> }";

template <class Work>
std::string error_of(const Work& work) {
  try {
    work();
    return "no error";
  } catch (const Error& error) {
    return error.what();
  }
}

bool contains(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

#define EXPECT_FAILS(statement, part) EXPECT_PRED2(contains, error_of([&] { statement; }), part)

class Api : public testing::Test, public Host {
 protected:
  Api() : Host(abi::Library(abi::open_library(PLUGIN_PATH)())) {}
  ~Api() override { call(PJRT_Client_Destroy_Args{.client = client()}); }

  PJRT_Buffer* floats(const Floats& values) {
    return put(values.data(), kF32, {std::ssize(values)});
  }
  Floats values(PJRT_Buffer* buffer) {
    const Bytes bytes = get(buffer);
    Floats result(bytes.size() / sizeof(float));
    std::memcpy(result.data(), bytes.data(), bytes.size());
    return result;
  }
  Bytes raw(PJRT_Buffer* buffer, int64_t offset, int64_t size) {
    Bytes bytes(size);
    await(call(PJRT_Buffer_CopyRawToHost_Args{
                   .buffer = buffer, .dst = bytes.data(), .offset = offset, .transfer_size = size})
              .event);
    return bytes;
  }
  bool is_ready(PJRT_Event* event) {
    return call(PJRT_Event_IsReady_Args{.event = event}).is_ready;
  }
  bool is_ready(PJRT_Buffer* buffer) {
    return is_ready(call(PJRT_Buffer_ReadyEvent_Args{.buffer = buffer}).event);
  }
  bool is_deleted(PJRT_Buffer* buffer) {
    return call(PJRT_Buffer_IsDeleted_Args{.buffer = buffer}).is_deleted;
  }
  void* address(PJRT_Buffer* buffer) {
    return call(PJRT_Buffer_OpaqueDeviceMemoryDataPointer_Args{.buffer = buffer}).device_memory_ptr;
  }
  PJRT_Executable* unloaded(PJRT_LoadedExecutable* loaded) {
    return call(PJRT_LoadedExecutable_GetExecutable_Args{.loaded_executable = loaded}).executable;
  }
  PJRT_LoadedExecutable* load(std::string_view bytes) {
    return call(PJRT_Executable_DeserializeAndLoad_Args{.client = client(),
                                                        .serialized_executable = bytes.data(),
                                                        .serialized_executable_size = bytes.size()})
        .loaded_executable;
  }
};

TEST_F(Api, PackedTypesTakeEveryKindOfStride) {
  Bytes source(4000);
  for (size_t i = 0; i < source.size(); ++i) source[i] = i * 37 + i / 5;
  struct Case {
    int64_t rows, columns, first, row_stride, column_stride;
  };
  for (const ElementTypeInfo& type : element_types()) {
    if (type.bits >= 8) continue;
    for (const Case& c : {Case{3, 5, 0, 5, 1},
                          {37, 41, 0, 1, 37},
                          {7, 3, 900, -9, -2},
                          {3, 3, 2, 0, 1},
                          {0, 3, 0, 3, 1},
                          {1, 1, 8, 0, 0}}) {
      Bytes expected;
      for (int64_t i = 0; i < c.rows * c.columns; ++i) {
        const int64_t at = c.first + i / c.columns * c.row_stride + i % c.columns * c.column_stride;
        expected.push_back(source[at] & ((1 << type.bits) - 1));
      }
      PJRT_Buffer* buffer = put(&source[c.first], PJRT_Buffer_Type(type.pjrt_code),
                                {c.rows, c.columns}, {c.row_stride, c.column_stride});
      EXPECT_EQ(get(buffer), expected) << type.name << ' ' << c.rows;
      EXPECT_EQ(
          call(PJRT_Buffer_OnDeviceSizeInBytes_Args{.buffer = buffer}).on_device_size_in_bytes,
          (expected.size() * type.bits + 7) / 8);
    }
  }
}

TEST_F(Api, ReadsBackInTheHostsLayout) {
  const Bytes codes = {1, 2, 3, 4, 5, 6};
  PJRT_Buffer* buffer = put(codes.data(), PJRT_Buffer_Type_U4, {2, 3});
  const int64_t order[] = {0, 1};
  PJRT_Buffer_MemoryLayout columns{.tiled = {.minor_to_major = order, .minor_to_major_size = 2}};
  EXPECT_EQ(get(buffer, &columns), (Bytes{1, 4, 2, 5, 3, 6}));
  const int64_t strides[] = {4, 1};
  PJRT_Buffer_MemoryLayout padded{.strides = {.byte_strides = strides, .num_byte_strides = 2},
                                  .type = PJRT_Buffer_MemoryLayout_Type_Strides};
  EXPECT_EQ(get(buffer, &padded), (Bytes{1, 2, 3, 0, 4, 5, 6}));
  uint8_t small[5];
  EXPECT_FAILS(call(PJRT_Buffer_ToHostBuffer_Args{.src = buffer, .dst = small, .dst_size = 5}),
               "takes 6 bytes on the host, but dst_size is 5");
}

TEST_F(Api, PackedBytesGoInAndOutUnchanged) {
  Bytes bytes = {0x41, 0x20, 0x0c};
  const std::tuple<PJRT_Buffer_Type, Bytes> cases[] = {
      {PJRT_Buffer_Type_F6E2M3FN, {1, 1, 2, 3}},
      {PJRT_Buffer_Type_S4, {1, 4, 0, 2, 12, 0}},
      {PJRT_Buffer_Type_U2, {1, 0, 0, 1, 0, 0, 2, 0, 0, 3, 0, 0}},
      {PJRT_Buffer_Type_U1, {1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 1}}};
  for (const auto& [type, elements] : cases) {
    const int64_t count = std::ssize(elements);
    PJRT_Buffer* source = put(bytes.data(), PJRT_Buffer_Type_U8, {3});
    void* before = address(source);
    PJRT_Buffer* cast =
        call(PJRT_Buffer_Bitcast_Args{
                 .buffer = source, .element_type = type, .dims = &count, .num_dims = 1})
            .out_buffer;
    EXPECT_TRUE(is_deleted(source));
    EXPECT_EQ(address(cast), before);
    EXPECT_EQ(get(cast), elements);
    EXPECT_EQ(raw(cast, 1, 2), (Bytes{0x20, 0x0c}));
    EXPECT_FAILS(raw(cast, 2, 2), "cannot copy 2 bytes at offset 2");
    EXPECT_FAILS(call(PJRT_Buffer_Bitcast_Args{.buffer = cast, .element_type = kF32}), "(4 bytes)");
    EXPECT_FALSE(is_deleted(cast));

    int released = 0;
    PJRT_Buffer* view =
        call(PJRT_Client_CreateViewOfDeviceBuffer_Args{
                 .client = client(),
                 .device_buffer_ptr = bytes.data(),
                 .dims = &count,
                 .num_dims = 1,
                 .element_type = type,
                 .on_delete_callback = [](void*, void* n) { ++*static_cast<int*>(n); },
                 .on_delete_callback_arg = &released,
                 .memory = memory()})
            .buffer;
    EXPECT_EQ(get(view), elements);
    EXPECT_EQ(released, 0);
    call(PJRT_Buffer_Destroy_Args{.buffer = view});
    EXPECT_EQ(released, 1);
  }
}

TEST_F(Api, HonoursEachHostBufferSemantics) {
  for (int semantics = 0; semantics < 4; ++semantics) {
    alignas(64) float data[] = {1, 2, 3, 4};
    const auto made = call(PJRT_Client_BufferFromHostBuffer_Args{
        .client = client(),
        .data = data,
        .type = kF32,
        .dims = &kFour,
        .num_dims = 1,
        .host_buffer_semantics = PJRT_HostBufferSemantics(semantics),
        .memory = memory()});
    const bool borrows = semantics >= PJRT_HostBufferSemantics_kImmutableZeroCopy;
    EXPECT_EQ(address(made.buffer) == data, borrows);
    EXPECT_EQ(is_ready(made.done_with_host_buffer), !borrows);

    PJRT_Buffer* same = execute(compile(kIdentity), {made.buffer})[0];
    PJRT_Buffer* sum = execute(compile(kAdd), {made.buffer, floats({1, 1, 1, 1})})[0];
    EXPECT_EQ(values(sum), (Floats{2, 3, 4, 5}));
    if (semantics != PJRT_HostBufferSemantics_kMutableZeroCopy) {
      EXPECT_EQ(data[0], 1);
    }
    call(PJRT_Buffer_Destroy_Args{.buffer = sum});
    await(made.done_with_host_buffer);
    data[0] = 9;
    EXPECT_EQ(values(same), (Floats{1, 2, 3, 4}));
  }
}

TEST_F(Api, WritingThroughAnAddressChangesOneBufferOnly) {
  PJRT_Buffer* first = floats({1, 2, 3, 4});
  PJRT_Buffer* second = execute(compile(kIdentity), {first})[0];
  *static_cast<float*>(address(second)) = 9;
  EXPECT_EQ(values(first)[0], 1);
  EXPECT_EQ(values(second)[0], 9);

  PJRT_Buffer* blank = call(PJRT_Client_CreateUninitializedBuffer_Args{
                                .client = client(), .shape_element_type = kF32, .device = device()})
                           .buffer;
  *static_cast<float*>(address(blank)) = 5;
  EXPECT_EQ(values(blank), Floats{5});
}

TEST_F(Api, ARefusedCallLeavesItsInputs) {
  PJRT_LoadedExecutable* add = compile(kAdd);
  PJRT_Buffer* x = floats({1, 2, 3, 4});
  PJRT_Buffer* gone = floats({1, 2, 3, 4});
  call(PJRT_Buffer_Delete_Args{.buffer = gone});
  EXPECT_FAILS(execute(add, {x}), "takes 2 arguments, but got 1");
  EXPECT_FAILS(execute(add, {x, x}), "argument 0 is donated");
  EXPECT_FAILS(execute(add, {x, gone}), "argument 1: the buffer has been deleted");
  EXPECT_FAILS(execute(add, {x, floats({1})}),
               "argument 1 is f32[1], but the program takes f32[4]");
  const int64_t first = 0;
  EXPECT_EQ(values(execute(
                add, {x, x},
                {.non_donatable_input_indices = &first, .num_non_donatable_input_indices = 1})[0]),
            (Floats{2, 4, 6, 8}));
  EXPECT_EQ(values(x), (Floats{1, 2, 3, 4}));

  void* before = address(x);
  EXPECT_EQ(address(execute(add, {x, floats({1, 1, 1, 1})})[0]), before);
  EXPECT_TRUE(is_deleted(x));
}

TEST_F(Api, AProgramTakesPackedFlagsForI1) {
  const Bytes flags = {1, 0, 1};
  PJRT_LoadedExecutable* invert = compile(R"(
    func.func @main(%x: tensor<3xi1>) -> tensor<3xi1> {
      %y = stablehlo.not %x : tensor<3xi1>
      return %y : tensor<3xi1>
    })");
  EXPECT_EQ(get(execute(invert, {put(flags.data(), PJRT_Buffer_Type_S1, {3})})[0]),
            (Bytes{0, 1, 0}));
}

TEST_F(Api, AProgramWaitsForTransfersAndInheritsTheirErrors) {
  const auto spec = abi::sized(PJRT_ShapeSpec{.dims = &kFour, .num_dims = 1, .element_type = kF32});
  std::vector specs(4, spec);
  auto* manager =
      call(PJRT_Client_CreateBuffersForAsyncHostToDevice_Args{.client = client(),
                                                              .shape_specs = specs.data(),
                                                              .num_shape_specs = specs.size(),
                                                              .memory = memory()})
          .transfer_manager;
  std::vector<PJRT_Buffer*> sums;
  for (int i = 0; i < 4; ++i) {
    PJRT_Buffer* later = call(PJRT_AsyncHostToDeviceTransferManager_RetrieveBuffer_Args{
                                  .transfer_manager = manager, .buffer_index = i})
                             .buffer_out;
    sums.push_back(execute(compile(kAdd), {later, floats({1, 1, 1, 1})})[0]);
  }
  const float data[] = {1, 2, 3, 4};
  const auto send = [&](int64_t offset, bool last) {
    await(call(PJRT_AsyncHostToDeviceTransferManager_TransferData_Args{.transfer_manager = manager,
                                                                       .data = data,
                                                                       .offset = offset,
                                                                       .transfer_size = 8,
                                                                       .is_last_transfer = last})
              .done_with_h2d_transfer);
  };
  send(8, false);
  EXPECT_FAILS(send(12, true), "cannot copy 8 bytes at offset 12");
  EXPECT_FALSE(is_ready(sums[0]));
  send(0, true);
  EXPECT_EQ(values(sums[0]), (Floats{2, 3, 2, 3}));
  EXPECT_FAILS(send(0, true), "has had its last transfer");

  call(PJRT_AsyncHostToDeviceTransferManager_TransferLiteral_Args{.transfer_manager = manager,
                                                                  .buffer_index = 1,
                                                                  .data = data,
                                                                  .shape_dims = &kFour,
                                                                  .shape_num_dims = 1,
                                                                  .shape_element_type = kF32});
  EXPECT_EQ(values(sums[1]), (Floats{2, 3, 4, 5}));
  call(PJRT_AsyncHostToDeviceTransferManager_SetBufferError_Args{
      .transfer_manager = manager,
      .buffer_index = 2,
      .error_code = PJRT_Error_Code_DATA_LOSS,
      .error_message = "disk",
      .error_message_size = 4});
  EXPECT_FAILS(get(sums[2]), "disk");
  call(PJRT_AsyncHostToDeviceTransferManager_Destroy_Args{.transfer_manager = manager});
  EXPECT_FAILS(get(sums[3]), "destroyed before the last transfer");
}

TEST_F(Api, AnErrorBufferKeepsItsCodeAndPayload) {
  const PJRT_NamedValue payload = abi::named_integer("shard", 3);
  PJRT_Buffer* broken =
      call(PJRT_Client_CreateErrorBuffer_Args{.client = client(),
                                              .error_code = PJRT_Error_Code_ABORTED,
                                              .error_message = "lost",
                                              .error_message_size = 4,
                                              .shape_dims = &kFour,
                                              .shape_num_dims = 1,
                                              .shape_element_type = kF32,
                                              .memory = memory(),
                                              .payload = &payload,
                                              .num_payload = 1})
          .buffer;
  PJRT_Buffer* result = execute(compile(kIdentity), {broken})[0];
  PJRT_Event_Await_Args ready{.event = call(PJRT_Buffer_ReadyEvent_Args{.buffer = result}).event};
  PJRT_Error* error = try_call(ready);
  ASSERT_NE(error, nullptr);
  EXPECT_EQ(error->vtable->get_code(error), PJRT_Error_Code_ABORTED);
  std::string seen;
  const auto collect = [](const char* key, size_t size, const char* value, size_t, void* text) {
    static_cast<std::string*>(text)->append(key, size).append(value, 1);
  };
  call(PJRT_Error_ForEachPayload_Args{.error = error, .visitor = collect, .user_arg = &seen});
  EXPECT_EQ(seen, "shard3");
  EXPECT_FAILS(throw_if_error(error), "lost");
}

TEST_F(Api, AliasesDependenciesAndFutureCopiesWaitForTheHost) {
  const auto alias = call(PJRT_Client_CreateAliasBuffer_Args{.client = client(),
                                                             .memory = memory(),
                                                             .shape_dims = &kFour,
                                                             .shape_num_dims = 1,
                                                             .shape_element_type = kF32});
  const auto gated =
      call(PJRT_Buffer_DonateWithControlDependency_Args{.buffer = alias.alias_buffer});
  const auto copy = call(PJRT_Buffer_CopyRawToHostFuture_Args{
      .buffer = gated.out_buffer, .offset = 4, .transfer_size = 4});

  call(PJRT_Client_FulfillAliasBuffer_Args{
      .client = client(),
      .buffer = floats({1, 2, 3, 4}),
      .fulfill_alias_buffer_cb = alias.fulfill_alias_buffer_cb});
  EXPECT_FALSE(is_ready(gated.out_buffer));
  auto met = abi::sized(
      PJRT_Buffer_DonateWithControlDependency_Callback_Args{.callback_data = gated.callback_data});
  gated.dependency_ready_callback(&met);
  EXPECT_EQ(values(gated.out_buffer), (Floats{1, 2, 3, 4}));

  EXPECT_FALSE(is_ready(copy.event));
  float second = 0;
  auto named = abi::sized(PJRT_Buffer_CopyRawToHostFuture_Callback_Args{
      .callback_data = copy.callback_data, .dst = &second});
  copy.future_ready_callback(&named);
  await(copy.event);
  EXPECT_EQ(second, 2);
}

TEST_F(Api, CountsMemory) {
  const auto stats = [&] { return call(PJRT_Device_MemoryStats_Args{.device = device()}); };
  const int64_t before = stats().bytes_in_use;
  PJRT_Buffer* buffer = floats(Floats(1000));
  EXPECT_EQ(stats().bytes_in_use, before + 4000);
  call(PJRT_Buffer_Delete_Args{.buffer = buffer});
  EXPECT_GE(stats().peak_bytes_in_use, before + 4000);
  call(PJRT_Device_ClearMemoryStats_Args{.device = device()});
  EXPECT_EQ(stats().peak_bytes_in_use, before);
}

TEST_F(Api, CompilesForATopologyAndLoadsLater) {
  const PJRT_NamedValue option = abi::named_integer("cpu_device_count", 3);
  const auto stored = call(PJRT_TopologyDescription_Serialize_Args{
      .topology =
          call(PJRT_TopologyDescription_Create_Args{.create_options = &option, .num_options = 1})
              .topology});
  auto* topology = call(PJRT_TopologyDescription_Deserialize_Args{
                            .serialized_topology = stored.serialized_bytes,
                            .serialized_topology_size = stored.serialized_bytes_size})
                       .topology;
  EXPECT_EQ(call(PJRT_TopologyDescription_GetDeviceDescriptions_Args{.topology = topology})
                .num_descriptions,
            3);

  std::string code(kIdentity);
  auto program = abi::sized(PJRT_Program{
      .code = code.data(), .code_size = code.size(), .format = "mlir", .format_size = 4});
  auto* executable = call(PJRT_Compile_Args{.topology = topology, .program = &program}).executable;
  auto* loaded =
      call(PJRT_Client_Load_Args{.client = client(), .executable = executable}).loaded_executable;
  EXPECT_EQ(values(execute(loaded, {floats({1, 2, 3, 4})})[0]), (Floats{1, 2, 3, 4}));

  EXPECT_FAILS(call(PJRT_Compile_Args{.topology = topology,
                                      .program = &program,
                                      .compile_options = "\x1a\x7f",
                                      .compile_options_size = 2}),
               "not a CompileOptionsProto");
  program.format = "hlo";
  program.format_size = 3;
  EXPECT_FAILS(call(PJRT_Compile_Args{.topology = topology, .program = &program}), "\"hlo\"");
}

TEST_F(Api, SerialisedExecutablesKeepTheirFingerprint) {
  const auto fingerprint = [&](PJRT_LoadedExecutable* loaded) {
    const auto found = call(PJRT_Executable_Fingerprint_Args{.executable = unloaded(loaded)});
    return std::string(found.executable_fingerprint, found.executable_fingerprint_size);
  };
  PJRT_LoadedExecutable* add = compile(kAdd);
  const auto stored = call(PJRT_Executable_Serialize_Args{.executable = unloaded(add)});
  const std::string bytes(stored.serialized_bytes, stored.serialized_bytes_size);
  stored.serialized_executable_deleter(stored.serialized_executable);
  EXPECT_EQ(fingerprint(load(bytes)), fingerprint(add));
  EXPECT_NE(fingerprint(compile(kIdentity)), fingerprint(add));

  EXPECT_FAILS(load(bytes.substr(0, bytes.size() - 1)), "damaged");
  EXPECT_FAILS(load(bytes.substr(0, 10)), "damaged");
  EXPECT_FAILS(load(std::string(bytes).replace(40, 1, "?")), "damaged");
  EXPECT_FAILS(load(std::string(bytes).replace(8, 1, "\x04")), "format version 4");
  EXPECT_FAILS(load("ML\xefR"), "not an executable that Nybble serialised");
}

// Users keep these files. Never regenerate one: add one for each new format.
TEST_F(Api, LoadsAnExecutableOfEveryFormat) {
  for (const char* path : {DATA_FOLDER "/square_format1.bin", DATA_FOLDER "/square_format2.bin",
                           DATA_FOLDER "/square_format3.bin"}) {
    std::ostringstream bytes;
    bytes << std::ifstream(path, std::ios::binary).rdbuf();
    EXPECT_EQ(values(execute(load(bytes.str()), {floats({1, 2, 3, 4})})[0]), (Floats{1, 4, 9, 16}));
  }
}

TEST_F(Api, RefusesMalformedBuffers) {
  const float value = 0;
  EXPECT_FAILS(put(&value, PJRT_Buffer_Type(999), {}), "999 is not a known PJRT_Buffer_Type");
  EXPECT_FAILS(put(&value, kF32, {-1}), "-1");
  EXPECT_FAILS(put(&value, kF32, {1, 1}, {4}), "was given 1 byte strides");
  EXPECT_FAILS(put(nullptr, kF32, {1}), "is null");
  EXPECT_FAILS(put(&value, kF32, {int64_t{1} << 48}, {0}), "cannot allocate");
  EXPECT_FAILS(call(PJRT_Buffer_Dimensions_Args{}), "buffer is null");
}

}  // namespace
}  // namespace nybble::probe
