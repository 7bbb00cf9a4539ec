#include <gtest/gtest.h>

#include <latch>
#include <numeric>
#include <random>

#include "base/os/cpu_count.h"
#include "base/tensor.h"
#include "ir/builder.h"
#include "ir/custom_call.h"
#include "ir/routine.h"
#include "opt/pipeline.h"
#include "runtime/executable.h"
#include "schedule/schedule.h"

namespace nybble::schedule {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;
using enum ElementType;

using Body = FunctionRef<Values(Builder&, const Values&)>;
using Sizes = std::vector<int>;

constexpr int64_t kLong = 50'000;
const Shape kSmall{U32, {8}};

// The sizes of the groups.
Sizes groups_of(const std::vector<Shape>& parameters, Body body, int threads = 2) {
  const auto ignore = [](std::string_view, const ir::Graph&) {};
  const Schedule schedule = make_schedule(
      opt::run_pipeline(ir::make_region(parameters, body), {}, ignore), {.threads = threads});
  Sizes sizes;
  bool continues = false;
  for (const ScheduledTask& task : schedule.tasks) {
    if (task.is_beside_next && !continues) sizes.push_back(1);
    if (task.is_beside_next) ++sizes.back();
    continues = task.is_beside_next;
  }
  return sizes;
}

// x = x * x + addend, over and over.
Value iterate(Builder& b, Value x, int addend, int64_t trips = kLong) {
  return b.for_loop(trips, {x}, {}, [&](Builder& inner, Value /*counter*/, const Values& v) {
    return Values{inner.binary(Op::Add, inner.binary(Op::Multiply, v[0], v[0]),
                               inner.splat(v[0].shape(), addend))};
  })[0];
}

uint32_t iterated(uint32_t x, int addend) {
  for (int64_t i = 0; i < kLong; ++i) x = x * x + addend;
  return x;
}

// Each has work before and after it, and all start from one array.
Values six_loops(Builder& b, const Values& v, int64_t trips = kLong) {
  Values totals = {v[0]};
  for (int i = 0; i < 6; ++i) {
    const Value start = i % 2 == 0 ? v[0] : b.binary(Op::Add, v[0], b.splat(kSmall, i));
    totals.push_back(b.binary(Op::Xor, totals.back(), iterate(b, start, i + 1, trips)));
  }
  return totals;
}

// Adds each counter to one element of a large array.
Value count_into(Builder& b, Value array) {
  return b.for_loop(kLong, {array}, {}, [](Builder& inner, Value i, const Values& v) {
    const Value old = inner.dynamic_slice(v[0], {i}, {1});
    return Values{
        inner.dynamic_update_slice(v[0], inner.binary(Op::Add, old, inner.reshape(i, {1})), {i})};
  })[0];
}

Value sum_of(Builder& b, Value array) {
  return b.for_loop(
      kLong, {b.splat({I32, {1}}, 0)}, {array}, [](Builder& inner, Value i, const Values& v) {
        return Values{inner.binary(Op::Add, v[0], inner.dynamic_slice(v[1], {i}, {1}))};
      })[0];
}

// Loops that read, update and share arrays, and windows of them.
Values tangle(Builder& b, Values arrays, uint32_t seed) {
  std::mt19937 random(seed);
  const auto any = [&] { return arrays[random() % arrays.size()]; };
  for (int step = 0; step < 16; ++step) {
    const Value x = any();
    const Value y = any();
    const auto plus = [&](Value one) {
      return b.binary(Op::Add, y, b.broadcast(b.reshape(one, {}), y.dims()));
    };
    const auto kind = random() % 4;
    arrays.push_back(kind == 0   ? count_into(b, x)
                     : kind == 1 ? plus(sum_of(b, x))
                     : kind == 2 ? plus(iterate(b, b.slice_axis(x, 0, step, step + 1), 1))
                                 : b.binary(Op::Xor, x, b.reverse(y, {0})));
  }
  return {arrays.end() - 5, arrays.end()};
}

// Runs a function as a routine, whose result is one uninitialised byte.
Value call(Builder& b, Value operand, const std::string& name, std::function<void()> function,
           bool has_effects = false) {
  struct Call final : ir::Routine {
    std::string name;
    std::function<void()> function;
    bool effects = false;

    std::string describe() const override { return name; }
    void run(const ir::RoutineCall& /*call*/) const override { function(); }
    double flops() const override { return 3e5; }
    bool has_effects() const override { return effects; }
  };
  const auto routine = std::make_shared<Call>();
  routine->name = name;
  routine->function = std::move(function);
  routine->effects = has_effects;
  return ir::call_routine(b, routine, {operand}, {{U8, {}}})[0];
}

Value call_often(Builder& b, const std::string& name, const std::function<void()>& function,
                 bool has_effects = false) {
  return b.for_loop(20, {b.scalar(U8, 0)}, {}, [&](Builder& inner, Value i, const Values& /*v*/) {
    return Values{call(inner, i, name, function, has_effects)};
  })[0];
}

TEST(SideBySide, IndependentLoopsFormOneGroup) {
  const auto body = [](Builder& b, const Values& v) { return six_loops(b, v); };
  EXPECT_EQ(groups_of({kSmall}, body), Sizes{6});
  EXPECT_EQ(groups_of({kSmall}, body, 1), Sizes{});
}

TEST(SideBySide, ChainsAdvanceTogether) {
  const auto body = [](Builder& b, Values v) {
    for (Value& x : v) x = iterate(b, iterate(b, x, 1), 2);
    return v;
  };
  EXPECT_EQ(groups_of({kSmall, kSmall, kSmall}, body), (Sizes{3, 3}));
}

TEST(SideBySide, ShortTasksAndWideOnesRunInTurn) {
  EXPECT_EQ(groups_of({kSmall}, [](Builder& b, const Values& v) { return six_loops(b, v, 20); }),
            Sizes{});
  const Shape large{U32, {1 << 20}};
  const auto body = [](Builder& b, const Values& v) {
    return Values{iterate(b, v[0], 1, 20), iterate(b, v[1], 2, 20)};
  };
  EXPECT_EQ(groups_of({large, large}, body), Sizes{});
}

TEST(SideBySide, NothingJoinsOrPassesAnEffect) {
  const auto loops = [](bool effects) {
    return groups_of({}, [&](Builder& b, const Values& /*v*/) {
      return Values{call_often(b, "a", [] {}, effects), call_often(b, "b", [] {}, effects)};
    });
  };
  EXPECT_EQ(loops(false), Sizes{2});
  EXPECT_EQ(loops(true), Sizes{});
  const auto around = [](Builder& b, const Values& v) {
    const Value first = iterate(b, v[0], 1);
    call(b, first, "print", [] {}, true);
    return Values{first, iterate(b, v[1], 2)};
  };
  EXPECT_EQ(groups_of({kSmall, kSmall}, around), Sizes{});
}

TEST(SideBySide, ForeignCallsStayOutSinceTheyMayBlock) {
  const auto body = [](Builder& b, Values v) {
    const ir::ForeignCallAttrs attrs{"solve", {}, {kSmall.dims}, {kSmall.dims}, {-1}};
    for (Value& x : v) {
      x = b.for_loop(kLong, {x}, {}, [&](Builder& inner, Value /*counter*/, const Values& w) {
        return inner.add({Op::CustomCall, {w[0]}, {kSmall}, attrs});
      })[0];
    }
    return v;
  };
  EXPECT_EQ(groups_of({kSmall, kSmall}, body), Sizes{});
}

TEST(SideBySide, AnUpdateWaitsForTheReadersOfItsArray) {
  const Shape shape{I32, {1 << 20}};
  const auto body = [](Builder& b, const Values& v) {
    return Values{sum_of(b, v[0]), count_into(b, v.back())};
  };
  EXPECT_EQ(groups_of({shape, shape}, body), Sizes{2});
  EXPECT_EQ(groups_of({shape}, body), Sizes{});
}

TEST(SideBySide, MembersUpdateTheirOwnArraysInPlace) {
  const Shape shape{I32, {1 << 20}};
  const auto body = [](Builder& b, const Values& v) {
    return Values{count_into(b, v[0]), count_into(b, v[1])};
  };
  ASSERT_EQ(groups_of({shape, shape}, body), Sizes{2});
  const runtime::Executable program(ir::make_region({shape, shape}, body), {.threads = 2});
  std::vector<Memory> arguments = {Tensor::zeros(shape).memory, Tensor::zeros(shape).memory};
  const std::array addresses = {arguments[0].data(), arguments[1].data()};
  ThreadPool pool(2);
  const std::vector<Memory> results = program.run(std::move(arguments), pool);
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(results[i].data(), addresses[i]);
    EXPECT_EQ(results[i].as<int32_t>()[kLong - 1], kLong - 1);
  }
}

TEST(SideBySide, TheFootprintCoversAGroupAndLimitsIt) {
  const auto loops_over = [](int64_t count) {
    return [count](Builder& b, const Values& v) {
      Values sums;
      for (const Value fill : v)
        sums.push_back(b.reduce(count_into(b, b.broadcast(fill, {count})), {0}, Op::Add));
      return sums;
    };
  };
  const std::vector<Shape> scalars(3, {I32, {}});
  EXPECT_EQ(groups_of(scalars, loops_over(1 << 26)), Sizes{});
  ASSERT_EQ(groups_of(scalars, loops_over(1 << 16)), Sizes{3});

  const runtime::Executable program(ir::make_region(scalars, loops_over(1 << 16)), {.threads = 2});
  EXPECT_GE(program.footprint().temporary_bytes, 3 * (4 << 16) - 64);
  ThreadPool pool(2);
  const std::vector<Memory> arguments(3, Tensor::zeros(scalars[0]).memory);
  reset_peak_memory_usage();
  const int64_t before = memory_usage().bytes_in_use;
  program.run(arguments, pool);
  EXPECT_LE(memory_usage().peak_bytes_in_use - before, program.footprint().temporary_bytes + 4096);
}

TEST(SideBySide, GivesTheSameResultsAtAnyThreadCount) {
  const ir::Region graph =
      ir::make_region({kSmall}, [](Builder& b, const Values& v) { return six_loops(b, v); });
  for (const int threads : {1, 2, 5, 64}) {
    const runtime::Executable program(graph, {.threads = threads});
    ThreadPool pool(threads);
    std::vector<Memory> arguments = {Tensor::zeros(kSmall).memory};
    arguments[0].as<uint32_t>()[3] = 7;
    const std::vector<Memory> results = program.run(std::move(arguments), pool);
    uint32_t total = 7;
    for (int i = 0; i < 6; ++i) {
      total ^= iterated(7 + i % 2 * i, i + 1);
      EXPECT_EQ(results[i + 1].as<uint32_t>()[3], total) << threads << " threads, loop " << i;
    }
  }
}

TEST(SideBySide, RandomProgramsAgreeWithTheirSerialOrder) {
  const std::vector<Shape> shapes(3, {I32, {kLong}});
  ThreadPool pool(3);
  size_t groups = 0;
  for (uint32_t seed = 0; seed < 30; ++seed) {
    const auto body = [&](Builder& b, const Values& v) { return tangle(b, v, seed); };
    const auto results_on = [&](int threads) {
      std::vector<Memory> arguments;
      for (const Shape& shape : shapes) {
        const Memory& array = arguments.emplace_back(Memory::allocate(shape.bytes()));
        std::iota(array.as<int32_t>(), array.as<int32_t>() + kLong, 1000 * arguments.size());
      }
      const runtime::Executable program(ir::make_region(shapes, body), {.threads = threads});
      std::vector<int32_t> all;
      for (const Memory& result : program.run(std::move(arguments), pool))
        all.insert(all.end(), result.as<int32_t>(), result.as<int32_t>() + kLong);
      return all;
    };
    groups += groups_of(shapes, body).size();
    EXPECT_TRUE(results_on(3) == results_on(1)) << "seed " << seed;
  }
  EXPECT_GE(groups, 20);
}

TEST(SideBySide, MembersRunAtOnceAndPassOnAnError) {
  if (usable_cpus() < 2) GTEST_SKIP() << "needs two cores";
  ThreadPool pool(2);
  for (const int failing : {0, 1}) {
    std::latch both(2);
    std::array<bool, 2> has_met{};
    const auto body = [&](Builder& b, const Values& /*v*/) {
      Values results;
      for (const int member : {0, 1}) {
        results.push_back(call_often(b, std::to_string(member), [&, member] {
          if (!std::exchange(has_met[member], true)) both.arrive_and_wait();
          require(member != failing, "refused");
        }));
      }
      return results;
    };
    ASSERT_EQ(groups_of({}, body), Sizes{2});
    const runtime::Executable program(ir::make_region({}, body), {.threads = 2});
    const int64_t before = memory_usage().bytes_in_use;
    EXPECT_THROW(program.run({}, pool), Error);
    EXPECT_EQ(memory_usage().bytes_in_use, before);
  }
}

}  // namespace
}  // namespace nybble::schedule
