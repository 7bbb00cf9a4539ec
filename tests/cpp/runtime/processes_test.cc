// Programs cut between many processes, whose shares run here as threads.
#include <gtest/gtest.h>

#include <cstring>

#include "ir/dot.h"
#include "ir/sort.h"
#include "runtime/executable.h"
#include "runtime/local_network.h"
#include "spmd/place.h"

namespace nybble {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;
using enum ElementType;

constexpr int64_t kRows = 192;
constexpr int64_t kColumns = 200;

// Small whole numbers, so that no sum rounds.
Tensor rows_of_input(int64_t first, int64_t count) {
  const Tensor tile = Tensor::zeros({F32, {count, kColumns}});
  for (int64_t i = 0; i < tile.shape.count(); ++i) {
    tile.set_number(i, static_cast<double>((first * kColumns + i) * 7919 % 11 - 5));
  }
  return tile;
}

Values everything(Builder& builder, const Values& parameters) {
  const Value x = parameters[0];
  const ir::Region less = ir::make_region({{F32, {}}, {F32, {}}}, [](Builder& b, const Values& y) {
    return Values{b.binary(Op::Less, y[0], y[1])};
  });
  const Value shifted = builder.pad(x, builder.scalar(F32, 1), {5, 0}, {-5, 0}, {0, 0});
  return {ir::dot(builder, x, x, {.lhs_contracting = {0}, .rhs_contracting = {0}}, F32),
          builder.binary(Op::Add, builder.reverse(x, {0}), shifted),
          builder.reshape(builder.transpose(x, {1, 0}), {kRows, kColumns}),
          ir::sort(builder, {x}, 0, less)[0], builder.reduce(x, {0}, Op::Maximum)};
}

class Processes : public testing::TestWithParam<int64_t> {};

TEST_P(Processes, EachGetsItsTilesOfTheWholeResults) {
  const int64_t count = GetParam();
  const Settings settings{.threads = 1, .tier = Tier::Interpreter};
  ThreadPool pool(1);
  const ir::Region graph = ir::make_region({{F32, {kRows, kColumns}}}, everything);
  const std::vector<Memory> wholes =
      runtime::Executable(graph, settings).run({rows_of_input(0, kRows).memory}, pool);

  const ir::Port by_rows{.sharding = ir::Sharding{{{count, sequence(count)}, {}}}};
  const ir::Port whole{.sharding = ir::Sharding::replicated(2)};
  const ir::Program program{"main", graph, {by_rows}, {whole, by_rows, by_rows, by_rows, {}}};
  runtime::LocalNetwork network;
  network.run_side_by_side(count, [&](int64_t process) {
    const ir::Program share = spmd::place(program, {1, count, sequence(count), process});
    runtime::Launch launch{process, &network};
    const Tensor tile = rows_of_input(process * kRows / count, kRows / count);
    const std::vector<Memory> tiles =
        runtime::Executable(share.main, settings).run({tile.memory}, pool, &launch);
    for (size_t i = 0; i < tiles.size(); ++i) {
      const bool is_cut = share.results[i].sharding == by_rows.sharding;
      const int64_t bytes = wholes[i].size() / (is_cut ? count : 1);
      ASSERT_EQ(tiles[i].size(), bytes);
      EXPECT_EQ(
          std::memcmp(tiles[i].data(), wholes[i].data() + (is_cut ? process * bytes : 0), bytes), 0)
          << "result " << i << " of process " << process;
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Counts, Processes, testing::Values(2, 3, 64));

}  // namespace
}  // namespace nybble
