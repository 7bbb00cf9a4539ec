#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "kernel/code/reg_ops.h"
#include "kernel/run_code.h"

namespace nybble::kernel {
namespace {

// Runs a kernel from `input` into an output of the expected size, on each back end.
template <class In, class Out>
void expect_kernel(std::vector<In> input, const std::vector<Out>& expected,
                   FunctionRef<void(Builder&, Reg in, Reg out)> body) {
  Builder builder;
  body(builder, builder.argument(0), builder.argument(1));
  const Code code = builder.finish();
  for (const BackEnd back_end : back_ends()) {
    std::vector<Out> output(expected.size());
    std::byte* arguments[] = {reinterpret_cast<std::byte*>(input.data()),
                              reinterpret_cast<std::byte*>(output.data())};
    run_code(back_end, code, arguments, 2);
    EXPECT_EQ(output, expected) << "back end " << +back_end << '\n' << to_string(code);
  }
}

TEST(BackEnds, LoopOverTheRangeOfTheCall) {
  expect_kernel<float, float>(
      {1, 2, 3, 4, 5, 6}, {3, 5, 7, 9, 11, 13}, [](Builder& b, Reg in, Reg out) {
        b.loop(b.begin(), b.end(), [&](Reg i) {
          b.store({out + i * 12, 32}, fma(b.load(Type::F32, 3, {in + i * 12, 32}), 2, 1));
        });
      });
}

TEST(BackEnds, StridedNarrowAndMaskedAccess) {
  std::vector<uint8_t> bytes(32);
  std::iota(bytes.begin(), bytes.end(), 200);
  const std::vector<uint16_t> expected = {200, 202, 204, 231, 230, 229, 200, 207, 214, 200, 201, 0};
  expect_kernel(bytes, expected, [](Builder& b, Reg in, Reg out) {
    b.store({out, 16}, b.load(Type::I32, 3, {in, 8, 2}));
    b.store({out + 6, 16}, b.load(Type::I32, 3, {in + 31, 8, -1}));
    b.store({out + 12, 16}, b.gather(Type::I32, 8, in, b.lane_numbers(Type::I32, 3) * 7));
    b.store({out + 18, 16}, b.load(Type::I32, 3, {in, 8}, b.lane_numbers(Type::I32, 3) < 2));
  });
}

TEST(BackEnds, VariablesAndBranches) {
  // The Collatz sequence of 27 takes 111 steps.
  expect_kernel<int64_t, int64_t>({27}, {111}, [](Builder& b, Reg in, Reg out) {
    const Reg n = b.variable(b.load(Type::I64, 1, {in, 64}));
    const Reg steps = b.variable(b.index(0));
    b.repeat([&] {
      const Reg now = b.get(n);
      b.set(n, now / 2);
      b.when((now & 1) == 1, [&] { b.set(n, now * 3 + 1); });
      b.set(steps, b.get(steps) + 1);
      return b.get(n) != 1;
    });
    b.store({out, 64}, b.get(steps));
  });
}

TEST(BackEnds, FencedLoadsSeeEarlierIterations) {
  expect_kernel<int32_t, int32_t>({5}, {20}, [](Builder& b, Reg in, Reg out) {
    b.loop(b.index(0), b.index(4), [&](Reg /*i*/) {
      b.fence();
      b.store({out, 32}, b.load(Type::I32, 1, {out, 32}) + b.load(Type::I32, 1, {in, 32}));
    });
  });
}

TEST(BackEnds, PatchCallsOutForRareLanes) {
  expect_kernel<double, double>({1, 100, 2}, {1, 2, 2}, [](Builder& b, Reg in, Reg out) {
    const Reg x = b.load(Type::F64, 3, {in, 64});
    const LaneFunction remainder = [](double p, double q) { return std::fmod(p, q); };
    b.store({out, 64},
            b.patch(x > 10, x, [&] { return b.call(remainder, x, constant_like(x, 7)); }));
  });
}

TEST(KernelBuilder, HoistsMergesAndDropsValues) {
  Builder b;
  const Reg address = b.argument(0);
  b.loop(b.begin(), b.end(), [&](Reg i) {
    const Reg invariant = b.load(Type::I64, 1, {address, 64}) * 3;
    std::ignore = i / 5;
    b.store({address + i, 64}, invariant + b.load(Type::I64, 1, {address, 64}) * 3);
  });
  std::vector<Prim> body;
  for (const Instruction& instruction : b.finish()) {
    if (instruction.prim == Prim::Loop || !body.empty()) body.push_back(instruction.prim);
  }
  EXPECT_EQ(body, (std::vector{Prim::Loop, Prim::Add, Prim::Store, Prim::Close}));
}

}  // namespace
}  // namespace nybble::kernel
