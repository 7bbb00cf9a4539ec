// Device_PoisonExecution ends a call wherever it is: running, queued, or waiting for an argument.
#include <gtest/gtest.h>

#include <future>
#include <thread>

#include "direct_host.h"

namespace nybble::direct {
namespace {

constexpr const char* kEndless = R"(
  func.func @main(%x: tensor<1xf32>) -> tensor<1xf32> {
    %result = stablehlo.while(%v = %x) : tensor<1xf32>
      cond {
        %s = stablehlo.reshape %v : (tensor<1xf32>) -> tensor<f32>
        %more = stablehlo.compare EQ, %s, %s : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %next = stablehlo.cosine %v : tensor<1xf32>
        stablehlo.return %next : tensor<1xf32>
      }
    return %result : tensor<1xf32>
  })";

class Poison : public testing::Test {
 protected:
  bool poison(int device = 0, int launch_id = 0) const {
    return call(PJRT_Device_PoisonExecution_Args{.device = client_.device(device),
                                                 .launch_id = launch_id,
                                                 .error_code = PJRT_Error_Code_ABORTED,
                                                 .error_message = "enough",
                                                 .error_message_size = 6})
        .poisoned;
  }

  static void expect_poisoned(const Results& results) {
    for (size_t i = 0; i < results.buffers.size(); ++i) {
      EXPECT_THROW(await(results.done[i]), Error);
      try {
        values(results.buffers[i]);
        ADD_FAILURE() << "it has a result";
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::Aborted);
        EXPECT_STREQ(error.what(), "enough");
      }
    }
  }

  void TearDown() override {
    EXPECT_FALSE(poison());
    const Program program = client_.compile(scale_and_add(1, 2));
    EXPECT_EQ(values(run(program, {client_.put(Floats{3}).get(), one_.get()})), Floats{7});
  }

  const Client client_{"auto", 2};
  const Buffer one_ = client_.put(Floats{1});
};

TEST_F(Poison, EndsACallOnAnotherThread) {
  const Program program = client_.compile(kEndless);
  auto results = std::async(std::launch::async, [&] { return start(program, {{one_.get()}}); });
  while (!poison()) std::this_thread::yield();
  expect_poisoned(results.get());
}

TEST_F(Poison, OtherCallersGoOnUntilThen) {
  // A call whose argument comes later runs in the background.
  const auto queue = [&](const Program& program, size_t arguments) {
    const Promised x = client_.promise(1);
    std::vector list = {x.buffer.get(), one_.get()};
    list.resize(arguments);
    Results results = start(program, {list});
    x.fill(Floats{3});
    return results;
  };
  const Program endless = client_.compile(kEndless);
  const Program brief = client_.compile(scale_and_add(1, 2));
  const Results stuck = queue(endless, 1);
  std::jthread([&] { EXPECT_EQ(values(queue(brief, 2).buffers[0]), Floats{7}); }).join();
  EXPECT_TRUE(poison());
  expect_poisoned(stuck);
}

TEST_F(Poison, EndsEveryDeviceOfACall) {
  const Program program = client_.compile(kEndless, 2);
  const Buffer other = client_.put(Floats{1}, 1);
  auto results =
      std::async(std::launch::async, [&] { return start(program, {{one_.get()}, {other.get()}}); });
  while (!poison(1)) std::this_thread::yield();
  expect_poisoned(results.get());
}

TEST_F(Poison, EndsTheEarliestCallWithThatIdOnThatDevice) {
  const Program program = client_.compile(kEndless);
  const Promised late = client_.promise(1);
  const Results first = start(program, {{late.buffer.get()}});
  const Results second = start(program, {{late.buffer.get()}});
  EXPECT_FALSE(poison(1));
  EXPECT_FALSE(poison(0, 5));
  EXPECT_TRUE(poison());
  expect_poisoned(first);
  late.fill({1});
  EXPECT_FALSE(call(PJRT_Event_IsReady_Args{.event = second.done[0].get()}).is_ready);
  EXPECT_TRUE(poison());
  expect_poisoned(second);
}

TEST_F(Poison, NeedsAnError) {
  EXPECT_THROW(call(PJRT_Device_PoisonExecution_Args{.device = client_.device(0)}), Error);
}

}  // namespace
}  // namespace nybble::direct
