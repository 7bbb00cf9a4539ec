// `make tsan` runs these under ThreadSanitizer.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <barrier>
#include <thread>

#include "base/function_ref.h"
#include "direct_host.h"

// The owners of an exception are counted inside libstdc++, where ThreadSanitizer cannot see that
// the last of them frees it after the others have read it.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const char* __tsan_default_suppressions() {
  return "race:std::__exception_ptr::exception_ptr::_M_release";
}

namespace nybble::direct {
namespace {

constexpr int kThreads = 6;
constexpr int64_t kLarge = 100'000;  // Enough to be shared between the pool's threads.

void on_threads(int count, FunctionRef<void(int)> work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

// Adds 1 to its argument, many times over: long enough to run in the background.
constexpr const char* kLong = R"(
  func.func @main(%x: tensor<100000xf32>) -> tensor<100000xf32> {
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %one = stablehlo.constant dense<1> : tensor<i32>
    %limit = stablehlo.constant dense<200> : tensor<i32>
    %ones = stablehlo.constant dense<1.0> : tensor<100000xf32>
    %loop:2 = stablehlo.while(%i = %zero, %v = %x) : tensor<i32>, tensor<100000xf32>
      cond {
        %more = stablehlo.compare LT, %i, %limit : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %next = stablehlo.add %i, %one : tensor<i32>
        %w = stablehlo.add %v, %ones : tensor<100000xf32>
        stablehlo.return %next, %w : tensor<i32>, tensor<100000xf32>
      }
    return %loop#1 : tensor<100000xf32>
  })";

TEST(Threads, CompileRunAndDonateOnOneClient) {
  const Client client;
  const Program shared = client.compile(scale_and_add(kLarge, 1));
  const Buffer ones = client.put(Floats(kLarge, 1));
  on_threads(kThreads, [&](int thread) {
    for (int round = 0; round < 5; ++round) {
      const int factor = thread % 3 + round;  // Some threads share a kernel.
      const Program own = client.compile(scale_and_add(kLarge, factor));
      Buffer x = run(own, {client.put(Floats(kLarge, 2)).get(), ones.get()});
      for (int step = 0; step < 4; ++step) x = run(shared, {x.get(), ones.get()});
      EXPECT_TRUE(values(x) == Floats(kLarge, 2.0F * factor + 5));
    }
  });
}

TEST(Threads, RaceToDonateReadAndDeleteOneBuffer) {
  const Client client;
  const Program program = client.compile(scale_and_add(64, 2));
  const Buffer ones = client.put(Floats(64, 1));
  Buffer contested;
  std::barrier round_starts(kThreads, [&]() noexcept { contested = client.put(Floats(64, 3)); });
  on_threads(kThreads, [&](int thread) {
    for (int round = 0; round < 300; ++round) {
      round_starts.arrive_and_wait();
      try {
        switch ((thread + round) % kThreads) {
          case 0:
            call(PJRT_Buffer_Delete_Args{.buffer = contested.get()});
            break;
          case 1:
          case 2:
            EXPECT_EQ(values(contested), Floats(64, 3));
            break;
          default:
            EXPECT_EQ(values(run(program, {contested.get(), ones.get()})), Floats(64, 7));
        }
      } catch (const Error& error) {
        EXPECT_NE(std::string(error.what()).find("deleted or donated"), std::string::npos);
      }
    }
  });
}

TEST(Threads, ChainCallsInTheBackground) {
  const Client client;
  const Program program = client.compile(scale_and_add(kLarge, 1));
  on_threads(kThreads, [&](int /*thread*/) {
    const Promised y = client.promise(kLarge);
    Buffer x = client.put(Floats(kLarge, 0));
    for (int step = 0; step < 20; ++step) x = run(program, {x.get(), y.buffer.get()});
    y.fill(Floats(kLarge, 2));
    EXPECT_TRUE(values(x) == Floats(kLarge, 40));
  });
}

TEST(Threads, DestroyAClientWithWorkInFlight) {
  Floats result(kLarge);
  Event copied;
  {
    const Client client;
    const Promised x = client.promise(kLarge);
    const Buffer y = run(client.compile(kLong), {x.buffer.get()});
    copied.reset(call(PJRT_Buffer_ToHostBuffer_Args{
                          .src = y.get(), .dst = result.data(), .dst_size = kLarge * sizeof(float)})
                     .event);
    x.fill(Floats(kLarge, 1));
  }
  await(copied);
  EXPECT_TRUE(result == Floats(kLarge, 201));
}

TEST(Threads, AFailingReplicaReleasesTheOthers) {
  // Replica 2 asks for an infeed, which PJRT cannot serve, and never reaches the sum.
  const Client client("auto", 4);
  const Program program = client.compile(sum_of_replicas(4, R"(
      %id = stablehlo.replica_id : tensor<ui32>
      %two = stablehlo.constant dense<2> : tensor<ui32>
      %fails = stablehlo.compare EQ, %id, %two : (tensor<ui32>, tensor<ui32>) -> tensor<i1>
      %token = stablehlo.after_all : !stablehlo.token
      %after = "stablehlo.if"(%fails) ({
        %fed:2 = "stablehlo.infeed"(%token) : (!stablehlo.token) -> (tensor<f32>, !stablehlo.token)
        stablehlo.return %fed#1 : !stablehlo.token
      }, {
        stablehlo.return %token : !stablehlo.token
      }) : (tensor<i1>) -> !stablehlo.token)"),
                                         4);
  const Program healthy = client.compile(sum_of_replicas(4), 4);
  std::vector<Buffer> buffers;
  std::vector<std::vector<PJRT_Buffer*>> lists;
  lists.reserve(4);
  for (int id = 0; id < 4; ++id) {
    lists.push_back({buffers.emplace_back(client.put(Floats(4, 1), id)).get()});
  }
  on_threads(3, [&](int /*thread*/) {
    for (int round = 0; round < 20; ++round) {
      try {
        await(start(program, lists).done[0]);
        ADD_FAILURE() << "the call succeeded";
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::Unimplemented) << error.what();
      }
      EXPECT_EQ(values(start(healthy, lists).buffers[3]), Floats(4, 4));
    }
  });
}

// Whether the work returned true in a forked child. An alarm ends a child that hangs.
bool holds_in_child(FunctionRef<bool()> work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    _exit(work() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(Fork, AChildWorksWhateverOtherThreadsWereDoing) {
  const Client client("native");
  const Buffer ones = client.put(Floats(kLarge, 1));
  const auto computes = [&](int factor) {
    const Program program = client.compile(scale_and_add(kLarge, factor));
    return values(run(program, {client.put(Floats(kLarge, 1)).get(), ones.get()})) ==
           Floats(kLarge, 1.0F + factor);
  };
  ASSERT_TRUE(computes(2));
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_TRUE(computes(3));
  });
  for (int round = 0; round < 10; ++round) EXPECT_TRUE(holds_in_child([&] { return computes(3); }));
}

TEST(Fork, AChildIsToldOfWorkThatStayedInTheParent) {
  const Client client;
  const Promised x = client.promise(kLarge);
  const Buffer y = run(client.compile(kLong), {x.buffer.get()});
  EXPECT_TRUE(holds_in_child([&] {
    try {
      values(y);
      return false;
    } catch (const Error& error) {
      return std::string(error.what()).find("forked") != std::string::npos;
    }
  }));
  x.fill(Floats(kLarge, 0));
  EXPECT_TRUE(values(y) == Floats(kLarge, 200));
}

}  // namespace
}  // namespace nybble::direct
