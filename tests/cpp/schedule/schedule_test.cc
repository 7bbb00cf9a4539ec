// That each optimisation happens. runtime/random_graphs_test.cc checks that they keep results.
#include "schedule/schedule.h"

#include <gtest/gtest.h>

#include "ir/builder.h"
#include "ir/dot.h"
#include "opt/pipeline.h"
#include "runtime/executable.h"
#include "schedule/fold.h"
#include "schedule/joined_kernel.h"

namespace nybble::schedule {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;
using enum ElementType;

using Body = FunctionRef<Values(Builder&, const Values&)>;

Schedule scheduled(const std::vector<Shape>& parameters, Body body) {
  const auto ignore = [](std::string_view, const ir::Graph&) {};
  return make_schedule(opt::run_pipeline(ir::make_region(parameters, body), {}, ignore),
                       {.threads = 2});
}

Value softmax(Builder& b, Value x) {
  const auto across = [&](Value y, Op op) {
    return b.broadcast(b.reduce(y, {1}, op), x.dims(), {0});
  };
  const Value e = b.unary(Op::Exp, b.binary(Op::Subtract, x, across(x, Op::Maximum)));
  return b.binary(Op::Divide, e, across(e, Op::Add));
}

// Adds each counter to the element of that number.
Values count_into(Builder& b, const Values& arrays) {
  return b.for_loop(1000, arrays, {}, [](Builder& inner, Value i, const Values& carried) {
    const Value old = inner.dynamic_slice(carried[0], {i}, {1});
    return Values{inner.dynamic_update_slice(
        carried[0], inner.binary(Op::Add, old, inner.reshape(i, {1})), {i})};
  });
}

TEST(Fusion, ResultsThatShareTheirWorkComeFromOneKernel) {
  const Schedule schedule = scheduled({{U32, {1000}}, {U32, {1000}}}, [](Builder& b, Values v) {
    for (int round = 0; round < 20; ++round) {
      v[0] = b.binary(Op::Add, v[0], v[1]);
      v[1] = b.binary(Op::Xor, b.binary(Op::Multiply, v[1], v[1]), v[0]);
    }
    return v;
  });
  ASSERT_EQ(schedule.tasks.size(), 1);
  EXPECT_EQ(schedule.tasks[0].outputs.size(), 2);
}

TEST(Fusion, DearValuesAreNotRepeatedByABroadcast) {
  const Schedule schedule =
      scheduled({{F32, {50}}, {F32, {100, 50}}}, [](Builder& b, const Values& v) {
        return Values{b.binary(Op::Add, v[1], b.broadcast(b.unary(Op::Exp, v[0]), {100, 50}, {1}))};
      });
  EXPECT_EQ(schedule.tasks.size(), 2);
}

TEST(Tiling, ALargeSoftmaxStoresOnlyItsResult) {
  const auto body = [](Builder& b, const Values& v) { return Values{softmax(b, v[0])}; };
  const Schedule schedule = scheduled({{F32, {1024, 1000}}}, body);
  ASSERT_EQ(schedule.tasks.size(), 1);
  EXPECT_EQ(schedule.tasks[0].stages.size(), 3);
  EXPECT_EQ(schedule.tasks[0].outputs.size(), 1);
}

TEST(Tiling, AttentionNeverHoldsTheScoresOfEveryHead) {
  const Shape heads{F32, {16, 256, 32}};
  const Schedule schedule = scheduled({heads, heads}, [](Builder& b, const Values& v) {
    const Value scores = ir::dot(b, v[0], v[1], {{0}, {0}, {2}, {2}}, F32);
    const Value weights = b.reshape(softmax(b, b.reshape(scores, {4096, 256})), scores.dims());
    return Values{ir::dot(b, weights, v[1], {{0}, {0}, {2}, {1}}, F32)};
  });
  ASSERT_EQ(schedule.tasks.size(), 1);
  EXPECT_EQ(ir::shapes_of(schedule.tasks[0].outputs), std::vector{heads});
}

Value times(Builder& b, Value x, Value w) { return ir::dot(b, x, w, {{}, {}, {1}, {0}}, F32); }

TEST(Tiling, AnActivationIsTheEpilogueOfItsProduct) {
  const Shape square{F32, {256, 256}};
  const Schedule schedule = scheduled({square, square}, [](Builder& b, const Values& v) {
    return Values{b.unary(Op::Tanh, b.binary(Op::Add, times(b, v[0], v[1]), v[0]))};
  });
  ASSERT_EQ(schedule.tasks.size(), 1);
  ASSERT_EQ(schedule.tasks[0].stages.size(), 2);
  EXPECT_TRUE(schedule.tasks[0].stages[1].is_epilogue);
}

TEST(Tiling, UnbatchedLayersNeverHoldTheirHiddenValues) {
  const Shape rows{F32, {8192, 64}};
  const Schedule schedule =
      scheduled({rows, {F32, {64, 256}}, {F32, {256, 64}}}, [](Builder& b, const Values& v) {
        return Values{times(b, b.unary(Op::Tanh, times(b, v[0], v[1])), v[2])};
      });
  ASSERT_EQ(schedule.tasks.size(), 1);
  EXPECT_EQ(ir::shapes_of(schedule.tasks[0].outputs), std::vector{rows});
  EXPECT_LT(schedule.tasks[0].tiling.scratch_bytes, rows.bytes());
}

TEST(Fusion, AShallowProductIsOneKernelWithItsNeighbours) {
  const Schedule schedule = scheduled(
      {{F32, {5000, 3}}, {F32, {3, 3}}},
      [](Builder& b, const Values& v) { return Values{b.unary(Op::Tanh, times(b, v[0], v[1]))}; });
  ASSERT_EQ(schedule.tasks.size(), 1);
  EXPECT_TRUE(schedule.tasks[0].fusion.has_value());
}

// x = tanh(x @ w), in which each row goes its own way.
Values recur(Builder& b, const Values& arrays) {
  return b.for_loop(200, {arrays[0]}, {arrays[1]}, [](Builder& inner, Value, const Values& v) {
    return Values{inner.unary(Op::Tanh, times(inner, v[0], v[1]))};
  });
}

TEST(Loops, AKernelCallsOutOnlyForALargerProduct) {
  for (const auto& [width, outside] : {std::pair(16, 0), {256, 1}}) {
    const Schedule schedule = scheduled({{F32, {1, width}}, {F32, {width, width}}}, recur);
    EXPECT_EQ(make_loop_kernel(schedule.tasks.back()).value().outside_tasks.size(), outside);
  }
}

TEST(Loops, IndependentRowsAreCutIntoPieces) {
  const auto is_cut = [](int64_t rows) {
    const Schedule schedule = scheduled({{F32, {rows, 16}}, {F32, {16, 16}}}, recur);
    return ir::contains(*schedule.graph, Op::Pieces);
  };
  EXPECT_TRUE(is_cut(4096));
  EXPECT_FALSE(is_cut(2));
}

TEST(Loops, SmallOnesBecomeOneKernel) {
  const Schedule schedule = scheduled({{I32, {1 << 20}}}, count_into);
  EXPECT_TRUE(make_loop_kernel(schedule.tasks.back()).has_value());
}

TEST(Loops, UpdateADonatedArrayInPlace) {
  ThreadPool pool(1);
  for (const bool optimize : {true, false}) {
    const runtime::Executable executable(ir::make_region({{I32, {100'000}}}, count_into),
                                         {.optimize = optimize});
    std::vector<Memory> arguments = {Tensor::zeros({I32, {100'000}}).memory};
    const std::byte* address = arguments[0].data();
    const std::vector<Memory> results = executable.run(std::move(arguments), pool);
    EXPECT_EQ(results[0].data(), address);
    EXPECT_EQ(results[0].as<int32_t>()[999], 999);
  }
}

TEST(Loops, InvariantWorkMovesOut) {
  const Schedule schedule = scheduled({{F32, {64}}, {F32, {64}}}, [](Builder& b, const Values& v) {
    return b.for_loop(10, {v[0]}, {v[1]}, [](Builder& inner, Value, const Values& values) {
      return Values{inner.binary(Op::Multiply, values[0], inner.unary(Op::Exp, values[1]))};
    });
  });
  EXPECT_TRUE(ir::contains(*schedule.graph, Op::Exp));
  EXPECT_FALSE(ir::contains(*schedule.tasks.back().regions[1].graph, Op::Exp));
}

TEST(MemoryPlan, ManyLargeTemporariesAreNotAliveTogether) {
  const Shape shape{F32, {1 << 20}};
  const ir::Region graph = ir::make_region({shape}, [&](Builder& b, const Values& v) {
    Values totals;
    for (int i = 0; i < 20; ++i) {
      const Value running = b.add({Op::Cumulate,
                                   {v[0], b.scalar(F32, i)},
                                   {shape},
                                   ir::CumulateAttrs{0},
                                   {ir::binary_region(Op::Add, F32)}})[0];
      totals.push_back(running);
    }
    for (Value& total : totals) total = b.reduce(total, {0}, Op::Maximum);
    return totals;
  });
  EXPECT_LT(runtime::Executable(graph, {}).footprint().temporary_bytes, 2 * shape.bytes());
}

TEST(Folding, EvaluatesWhatDependsOnConstantsAlone) {
  Builder b;
  const Value total = b.reduce(b.iota({I32, {3, 10}}, 1), {0, 1}, Op::Add);
  EXPECT_EQ(evaluate_constant(total)->integer(0), 135);
  EXPECT_FALSE(evaluate_constant(b.binary(Op::Add, total, b.parameter({I32, {}}))).has_value());
}

}  // namespace
}  // namespace nybble::schedule
