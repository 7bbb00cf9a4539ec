// Plans follow the machine that they are made for, and results do not.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/tensor.h"
#include "ir/builder.h"
#include "runtime/executable.h"
#include "schedule/schedule.h"

namespace nybble::schedule {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;
using enum ElementType;

constexpr Machine kAvx2{.cores = 2, .vector_bytes = 32, .core_cache_bytes = 512 << 10};
constexpr Machine kAvx512{.cores = 64, .vector_bytes = 64, .core_cache_bytes = 2 << 20};
constexpr Machine kArm{.cores = 128, .vector_bytes = 16, .core_cache_bytes = 1 << 20};

ir::Region graph_of(const Shape& shape, FunctionRef<Values(Builder&, Value)> body) {
  return ir::make_region({shape}, [&](Builder& b, const Values& x) { return body(b, x[0]); });
}

Value long_body(Builder& b, Value x) { return b.unary(Op::Exp, b.unary(Op::Tanh, x)); }

kernel::FusedCode only_kernel(const ir::Region& graph, const Machine& machine) {
  return make_schedule(graph, {.other_machine = machine}).tasks.at(0).fusion->generate().at(0);
}

TEST(Machine, LongBodiesFillTheWidestRegisters) {
  const ir::Region graph =
      graph_of({F32, {4096}}, [](Builder& b, Value x) { return Values{long_body(b, x)}; });
  const auto lanes = [&](const Machine& machine) {
    return std::ranges::max(only_kernel(graph, machine).code, {}, &kernel::Instruction::lanes)
        .lanes;
  };
  EXPECT_EQ(lanes(kAvx512), 2 * lanes(kAvx2));
}

TEST(Machine, EveryCoreGetsSeveralUnits) {
  const ir::Region graph = graph_of({F32, {70, 300, 64}}, [](Builder& b, Value x) {
    return Values{b.unary(Op::Negate, b.transpose(x, {1, 0, 2}))};
  });
  EXPECT_GE(only_kernel(graph, kArm).units, 4 * kArm.cores);
  EXPECT_LT(only_kernel(graph, kAvx2).units, 4 * kArm.cores);
}

TEST(Machine, TilesFollowTheCache) {
  const ir::Region graph = graph_of({F32, {4096, 1024}}, [](Builder& b, Value x) {
    const Value e = b.unary(Op::Exp, x);
    return Values{b.binary(Op::Divide, e, b.broadcast(b.reduce(e, {1}, Op::Add), x.dims(), {0}))};
  });
  const auto tile_share = [&](int64_t cache_bytes) {
    const Machine machine{.core_cache_bytes = cache_bytes};
    const ScheduledTask chain = make_schedule(graph, {.other_machine = machine}).tasks.at(0);
    return 1 / static_cast<double>(chain.tiling.tiles);
  };
  EXPECT_GT(tile_share(2 << 20), 2 * tile_share(512 << 10));
}

Values sums(Builder& b, Value x) {
  const Value y = long_body(b, x);
  return {b.reduce(y, {2}, Op::Add), b.reduce(b.unary(Op::Sin, x), {0, 2}, Op::Add),
          b.reduce(b.unary(Op::Erf, x), {0, 1}, Op::Add),
          b.sum_products(x, b.unary(Op::Cos, x), {1, 2})};
}

TEST(Machine, SumsHaveTheSameBitsOnAll) {
  ThreadPool pool(3);
  for (const Dims& dims : {Dims{3, 4, 2051}, {70, 3, 128}, {2, 67, 157}, {1, 2, 20'000}}) {
    for (const ElementType type : {F32, F64}) {
      const Tensor x = Tensor::zeros({type, dims});
      for (int64_t i = 0; i < x.shape.count(); ++i) x.set_number(i, 2 * std::sin(i));
      const ir::Region graph = graph_of(x.shape, sums);
      const auto run = [&](const Machine& machine, Tier tier) {
        return runtime::Executable(graph, {.tier = tier, .other_machine = machine})
            .run({x.memory}, pool);
      };
      const std::vector<Memory> expected = run(kAvx2, Tier::Interpreter);
      for (const auto& results : {run(kAvx512, Tier::Native), run(kArm, Tier::Interpreter)}) {
        for (size_t i = 0; i < results.size(); ++i) {
          EXPECT_EQ(std::memcmp(results[i].data(), expected[i].data(), expected[i].size()), 0)
              << to_string(x.shape) << ", result " << i;
        }
      }
    }
  }
}

}  // namespace
}  // namespace nybble::schedule
