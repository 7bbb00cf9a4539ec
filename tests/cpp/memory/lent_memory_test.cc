// Memory whose address the host knows: who may write it, and who may share it.
#include <gtest/gtest.h>

#include "direct_host.h"

namespace nybble::direct {
namespace {

constexpr int64_t kFour = 4;
constexpr auto kF32 = PJRT_Buffer_Type_F32;
const Floats kLent = {1, 2, 3, 4};

// Each would write over %x if it could. With %y all ones, each gives 2 as its first number.
constexpr const char* kWriters[] = {"%r = stablehlo.add %x, %y : tensor<4xf32>",
                                    R"(%zero = stablehlo.constant dense<0> : tensor<i32>
       %one = stablehlo.slice %y [0:1] : (tensor<4xf32>) -> tensor<1xf32>
       %two = stablehlo.add %one, %one : tensor<1xf32>
       %r = stablehlo.dynamic_update_slice %x, %two, %zero
           : (tensor<4xf32>, tensor<1xf32>, tensor<i32>) -> tensor<4xf32>)",
                                    R"(%r = stablehlo.while(%v = %x) : tensor<4xf32> cond {
         %small = stablehlo.compare LE, %v, %y : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
         %first = stablehlo.slice %small [0:1] : (tensor<4xi1>) -> tensor<1xi1>
         %more = stablehlo.reshape %first : (tensor<1xi1>) -> tensor<i1>
         stablehlo.return %more : tensor<i1>
       } do {
         %next = stablehlo.add %v, %y : tensor<4xf32>
         stablehlo.return %next : tensor<4xf32>
       })"};
constexpr const char* kIdentity = "%r = stablehlo.optimization_barrier %x : tensor<4xf32>";

float* address(const Buffer& buffer) {
  return static_cast<float*>(
      call(PJRT_Buffer_OpaqueDeviceMemoryDataPointer_Args{.buffer = buffer.get()})
          .device_memory_ptr);
}

Buffer bitcast(const Buffer& buffer) {
  return Buffer(
      call(PJRT_Buffer_Bitcast_Args{
               .buffer = buffer.get(), .element_type = kF32, .dims = &kFour, .num_dims = 1})
          .out_buffer);
}

Buffer gate(const Buffer& buffer) {
  const auto gated = call(PJRT_Buffer_DonateWithControlDependency_Args{.buffer = buffer.get()});
  auto met = abi::sized(
      PJRT_Buffer_DonateWithControlDependency_Callback_Args{.callback_data = gated.callback_data});
  gated.dependency_ready_callback(&met);
  return Buffer(gated.out_buffer);
}

class KnownAddress : public testing::Test {
 protected:
  Program compile(const char* body, bool donates = false) const {
    return client_.compile(
        fmt::format("func.func @main(%x: {0} {1}, %y: {0}) -> {0} {{\n{2}\nreturn %r : {0}\n}}",
                    "tensor<4xf32>", donates ? "{jax.buffer_donor = true}" : "", body));
  }

  // The call starts only after the host has destroyed its buffer.
  Buffer run_later(const Program& program, Buffer x) const {
    const Promised y = client_.promise(4);
    Results results = start(program, {{x.get(), y.buffer.get()}});
    x.reset();
    y.fill({1, 1, 1, 1});
    await(results.done[0]);
    return std::move(results.buffers[0]);
  }

  Buffer view(void* data, PJRT_Buffer_Type type = kF32, int64_t count = 4) const {
    return Buffer(call(PJRT_Client_CreateViewOfDeviceBuffer_Args{.client = client_.get(),
                                                                 .device_buffer_ptr = data,
                                                                 .dims = &count,
                                                                 .num_dims = 1,
                                                                 .element_type = type,
                                                                 .device = client_.device(0)})
                      .buffer);
  }

  Buffer alias(const Buffer& buffer) const {
    const auto made = call(PJRT_Client_CreateAliasBuffer_Args{
        .client = client_.get(),
        .memory = call(PJRT_Buffer_Memory_Args{.buffer = buffer.get()}).memory,
        .shape_dims = &kFour,
        .shape_num_dims = 1,
        .shape_element_type = kF32});
    call(PJRT_Client_FulfillAliasBuffer_Args{
        .client = client_.get(),
        .buffer = buffer.get(),
        .fulfill_alias_buffer_cb = made.fulfill_alias_buffer_cb});
    return Buffer(made.alias_buffer);
  }

  // One buffer for each way to get the same array without a donation.
  std::vector<Buffer> twins_of(const Buffer& buffer) const {
    std::vector<Buffer> twins;
    twins.push_back(alias(buffer));
    twins.push_back(run(compile(kIdentity), {buffer.get(), buffer.get()}));
    twins.emplace_back(
        call(PJRT_Buffer_CopyToDevice_Args{.buffer = buffer.get(), .dst_device = client_.device(0)})
            .dst_buffer);
    return twins;
  }

  const Client client_;
};

TEST_F(KnownAddress, WritingThroughItChangesNoOtherBuffer) {
  for (const bool is_known_first : {true, false}) {
    const Buffer buffer = client_.put(kLent);
    if (is_known_first) address(buffer);
    const std::vector<Buffer> twins = twins_of(buffer);
    *address(buffer) = 9;
    EXPECT_EQ(values(buffer)[0], 9);
    for (const Buffer& twin : twins) {
      EXPECT_EQ(values(twin), kLent);
      *address(twin) = 8;
    }
    EXPECT_EQ(values(buffer)[0], 9);
  }
}

TEST_F(KnownAddress, MayBeLearntWhileOthersWaitForTheData) {
  const Promised promised = client_.promise(4);
  const std::vector<Buffer> twins = twins_of(promised.buffer);
  float* data = address(promised.buffer);
  promised.fill(kLent);
  for (const Buffer& twin : twins) values(twin);
  *data = 9;
  EXPECT_EQ(values(promised.buffer)[0], 9);
  for (const Buffer& twin : twins) EXPECT_EQ(values(twin), kLent);
}

TEST_F(KnownAddress, ABitcastAlignsItsElements) {
  alignas(4) char bytes[17];
  std::copy_n(reinterpret_cast<const char*>(kLent.data()), 16, bytes + 1);
  const Buffer floats = bitcast(view(bytes + 1, PJRT_Buffer_Type_U8, 16));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(address(floats)) % 4, 0);
  EXPECT_EQ(values(floats), kLent);
}

enum class Loan { View, Immutable, Mutable };

class LentMemory : public KnownAddress, public testing::WithParamInterface<Loan> {
 protected:
  Buffer lend() {
    std::ranges::copy(kLent, data_);
    if (GetParam() == Loan::View) return view(data_);
    return client_.put(data_, 0,
                       GetParam() == Loan::Mutable ? PJRT_HostBufferSemantics_kMutableZeroCopy
                                                   : PJRT_HostBufferSemantics_kImmutableZeroCopy);
  }
  Floats lent() const { return {data_, data_ + 4}; }

  alignas(64) float data_[4];
};

TEST_P(LentMemory, IsNotWrittenWithoutDonation) {
  for (const char* body : kWriters) {
    const Program program = compile(body);
    EXPECT_EQ(values(run_later(program, lend()))[0], 2);
    EXPECT_EQ(lent(), kLent) << body;
    EXPECT_EQ(values(run_later(program, gate(bitcast(lend()))))[0], 2);
    EXPECT_EQ(lent(), kLent) << body;
  }
}

TEST_P(LentMemory, IsNotWrittenWhenAnotherBufferIsDonated) {
  const Program program = compile(kWriters[0], true);
  std::vector<Buffer> twins = twins_of(lend());
  twins.push_back(run_later(compile(kIdentity), lend()));
  for (Buffer& twin : twins) {
    EXPECT_EQ(values(run_later(program, std::move(twin))), (Floats{2, 3, 4, 5}));
    EXPECT_EQ(lent(), kLent);
  }
}

TEST_P(LentMemory, IsWrittenAfterDonationOnlyIfMutable) {
  const bool is_mutable = GetParam() == Loan::Mutable;
  for (const char* body : kWriters) {
    EXPECT_EQ(values(run_later(compile(body, true), lend()))[0], 2);
    EXPECT_EQ(lent()[0], is_mutable ? 2 : 1) << body;
  }
  EXPECT_EQ(address(run_later(compile(kIdentity, true), lend())) == data_, is_mutable);
}

INSTANTIATE_TEST_SUITE_P(Loans, LentMemory,
                         testing::Values(Loan::View, Loan::Immutable, Loan::Mutable));

}  // namespace
}  // namespace nybble::direct
