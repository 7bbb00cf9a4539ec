// Each allocation of each step of a typical run fails in turn.
#include <gtest/gtest.h>

#include <numeric>

#include "base/function_ref.h"
#include "base/memory.h"
#include "direct_host.h"
#include "memory/failing_allocator.h"
#include "runtime/dispatch_queue.h"

namespace nybble::direct {
namespace {

// Multiplies by a matrix of ones, twice, and sorts: each result is 64 * sum(x) + x, in order.
constexpr const char* kMixed = R"(
  func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %one = stablehlo.constant dense<1> : tensor<i32>
    %two = stablehlo.constant dense<2> : tensor<i32>
    %ones = stablehlo.constant dense<1.0> : tensor<64x64xf32>
    %loop:2 = stablehlo.while(%i = %zero, %v = %x) : tensor<i32>, tensor<64xf32>
      cond {
        %more = stablehlo.compare LT, %i, %two : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %next = stablehlo.add %i, %one : tensor<i32>
        %w = stablehlo.dot %v, %ones : (tensor<64xf32>, tensor<64x64xf32>) -> tensor<64xf32>
        stablehlo.return %next, %w : tensor<i32>, tensor<64xf32>
      }
    %sum = stablehlo.add %loop#1, %x : tensor<64xf32>
    %sorted = "stablehlo.sort"(%sum) ({
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %less : tensor<i1>
    }) {dimension = 0} : (tensor<64xf32>) -> tensor<64xf32>
    return %sorted : tensor<64xf32>
  })";

Floats counting_from(float first, int64_t count) {
  Floats numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

// The step checks its own results. It must succeed or report the shortage, and free its arrays.
void at_each_allocation(Shortage shortage, FunctionRef<void()> step) {
  const int64_t bytes_before = memory_usage().bytes_in_use;
  int64_t refusals = 0;
  for (int64_t successes = 0; !testing::Test::HasFailure(); ++successes) {
    SCOPED_TRACE(successes);
    fail_allocation_after(successes, shortage);
    try {
      step();
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::ResourceExhausted) << error.what();
      ++refusals;
    }
    runtime::wait_for_dispatched();
    const bool failed = stop_failing_allocations();
    EXPECT_EQ(memory_usage().bytes_in_use, bytes_before);
    if (!failed) break;
  }
  EXPECT_GT(refusals, 0);
}

class AllocationFailure : public testing::TestWithParam<Shortage> {
 protected:
  static void at_each_allocation(FunctionRef<void()> step) {
    direct::at_each_allocation(GetParam(), step);
  }

  void check_mixed(const Program& program) const {
    Floats x = counting_from(0, 64);
    std::ranges::reverse(x);
    EXPECT_EQ(values(run(program, {client_.put(x).get()})), counting_from(64 * 2016, 64));
  }

  const Client client_{"interpreter", 2};
};

TEST_P(AllocationFailure, CreatingAClient) {
  at_each_allocation([] { EXPECT_EQ(values(Client().put(Floats{1, 2})), (Floats{1, 2})); });
}

TEST_P(AllocationFailure, Compiling) {
  at_each_allocation([&] { client_.compile(kMixed); });
  check_mixed(client_.compile(kMixed));
}

TEST_P(AllocationFailure, Running) {
  const Program program = client_.compile(kMixed);
  at_each_allocation([&] { check_mixed(program); });
}

TEST_P(AllocationFailure, DonatingALargeArray) {
  constexpr int64_t kCount = 20'000;
  const Program program = client_.compile(scale_and_add(kCount, 2));
  const Floats ones(kCount, 1);
  const Buffer y = client_.put(ones);
  at_each_allocation([&] {
    const Buffer x = client_.put(ones);
    EXPECT_EQ(values(run(program, {x.get(), y.get()})), Floats(kCount, 3));
  });
  EXPECT_EQ(values(y), ones);
}

TEST_P(AllocationFailure, BorrowingAndCopying) {
  const Floats data = {1, 2, 3};
  at_each_allocation([&] {
    const Buffer borrowed = client_.put(data, 0, PJRT_HostBufferSemantics_kMutableZeroCopy);
    const Buffer copy(call(PJRT_Buffer_CopyToDevice_Args{.buffer = borrowed.get(),
                                                         .dst_device = client_.device(1)})
                          .dst_buffer);
    EXPECT_EQ(values(copy), data);
  });
}

TEST_P(AllocationFailure, RunningInTheBackground) {
  const Program program = client_.compile(scale_and_add(2, 2));
  at_each_allocation([&] {
    const Promised y = client_.promise(2);
    const Buffer first = run(program, {client_.put(Floats{1, 2}).get(), y.buffer.get()});
    const Buffer second = run(program, {first.get(), y.buffer.get()});
    y.fill({10, 20});
    EXPECT_EQ(values(second), (Floats{34, 68}));
  });
}

TEST_P(AllocationFailure, RunningOnTwoDevices) {
  const Program program = client_.compile(sum_of_replicas(2), 2);
  const Buffer first = client_.put(Floats{1, 2, 3, 4}, 0);
  const Buffer second = client_.put(Floats{10, 20, 30, 40}, 1);
  at_each_allocation([&] {
    for (const Buffer& sum : start(program, {{first.get()}, {second.get()}}).buffers) {
      EXPECT_EQ(values(sum), (Floats{11, 22, 33, 44}));
    }
  });
}

TEST_P(AllocationFailure, StoringAndLoading) {
  const Program program = client_.compile(scale_and_add(1, 5));
  at_each_allocation([&] {
    const std::unique_ptr<PJRT_Executable, Destroy> unloaded(
        call(PJRT_LoadedExecutable_GetExecutable_Args{.loaded_executable = program.get()})
            .executable);
    const auto stored = call(PJRT_Executable_Serialize_Args{.executable = unloaded.get()});
    const std::string bytes(stored.serialized_bytes, stored.serialized_bytes_size);
    stored.serialized_executable_deleter(stored.serialized_executable);
    const Program loaded(
        call(PJRT_Executable_DeserializeAndLoad_Args{.client = client_.get(),
                                                     .serialized_executable = bytes.data(),
                                                     .serialized_executable_size = bytes.size()})
            .loaded_executable);
    EXPECT_EQ(values(run(loaded, {client_.put(Floats{2}).get(), client_.put(Floats{1}).get()})),
              Floats{11});
  });
}

// A shortage that outlasts the release of LLVM's reserve is not one that it can survive.
TEST(PassingAllocationFailure, GeneratingMachineCode) {
  const Client client("native");
  const Floats one = {1};
  at_each_allocation(Shortage::Passing, [&] {
    const Program program = client.compile(scale_and_add(1, 3));
    EXPECT_EQ(values(run(program, {client.put(one).get(), client.put(one).get()})), Floats{4});
  });
}

INSTANTIATE_TEST_SUITE_P(Shortages, AllocationFailure,
                         testing::Values(Shortage::Passing, Shortage::Lasting));

}  // namespace
}  // namespace nybble::direct
