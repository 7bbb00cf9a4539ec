// NYBBLE_TEST_SEEDS=n runs n times as many programs.
#include <gtest/gtest.h>

#include <cstdlib>

#include "base/os/guard_pages.h"
#include "base/tensor.h"
#include "ir/printer.h"
#include "runtime/executable.h"
#include "runtime/oracle.h"
#include "runtime/random_graph.h"

namespace nybble::testing {
namespace {

Numbers numbers_of(const Tensor& tensor) {
  Numbers numbers(tensor.shape.count());
  for (int64_t i = 0; i < numbers.size(); ++i) numbers[i] = tensor.integer(i);
  return numbers;
}

void check_seed(uint64_t seed, bool large, const Settings& settings, ThreadPool& pool) {
  std::mt19937_64 random(seed);
  guard_arrays(seed % 2 == 0 ? GuardSide::After : GuardSide::Before);
  const ir::Region graph = random_graph(random, large);
  std::vector<Numbers> inputs;
  std::vector<Memory> arguments;
  for (const ir::Value parameter : graph->parameters) {
    const Tensor tensor = Tensor::zeros(parameter.shape());
    for (int64_t i = 0; i < parameter.count(); ++i) tensor.set_bits(i, random() % 23 - 5);
    inputs.push_back(numbers_of(tensor));
    arguments.push_back(tensor.memory);
  }
  const std::vector<Numbers> expected = evaluate(*graph, inputs);

  const runtime::Executable executable(graph, settings);
  // The second run owns its arguments, and would show it if the first had changed them.
  for (const bool donates : {false, true}) {
    const std::vector<Memory> results =
        executable.run(donates ? std::exchange(arguments, {}) : arguments, pool);
    for (size_t i = 0; i < results.size(); ++i) {
      ASSERT_TRUE(numbers_of({graph->results[i].shape(), results[i]}) == expected[i])
          << "seed " << seed << ", result " << i << '\n'
          << executable.to_text();
    }
  }
}

void check_seeds(uint64_t first, uint64_t count, bool large, const Settings& settings) {
  const char* factor = std::getenv("NYBBLE_TEST_SEEDS");
  count *= factor != nullptr ? std::stoull(factor) : 1;
  ThreadPool pool(3);
  for (uint64_t seed = first; seed < first + count && !::testing::Test::HasFailure(); ++seed) {
    ASSERT_NO_THROW(check_seed(seed, large, settings, pool)) << "seed " << seed;
  }
}

TEST(RandomGraphs, Unoptimised) {
  check_seeds(1'000'000, 200, false, {.optimize = false, .tier = Tier::Interpreter});
}

TEST(RandomGraphs, Interpreted) {
  check_seeds(2'000'000, 1000, false, {.tier = Tier::Interpreter});
}

TEST(RandomGraphs, Quick) { check_seeds(5'000'000, 1000, false, {.tier = Tier::Quick}); }

TEST(RandomGraphs, Native) { check_seeds(3'000'000, 150, false, {.tier = Tier::Native}); }

TEST(RandomGraphs, LargeOnThreads) { check_seeds(4'000'000, 30, true, {}); }

}  // namespace
}  // namespace nybble::testing
