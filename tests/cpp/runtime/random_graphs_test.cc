// NYBBLE_TEST_SEEDS=n runs n times as many programs.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstdlib>

#include "base/arithmetic.h"
#include "base/tensor.h"
#include "ir/printer.h"
#include "runtime/executable.h"
#include "runtime/oracle.h"
#include "runtime/random_graph.h"

namespace nybble::testing {
namespace {

// Memory that touches an inaccessible page, at one end or the other.
Memory guarded(int64_t size, bool at_end) {
  constexpr int64_t kPage = 4096;
  const int64_t usable = round_up(size, kPage);
  auto* start = static_cast<std::byte*>(
      mmap(nullptr, usable + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(start + kPage, usable, PROT_READ | PROT_WRITE);
  return Memory::borrow(start + kPage + (at_end ? usable - size : 0), size, true,
                        [=] { munmap(start, usable + 2 * kPage); });
}

Numbers numbers_of(const Tensor& tensor) {
  Numbers numbers(tensor.shape.count());
  for (int64_t i = 0; i < numbers.size(); ++i) numbers[i] = tensor.integer(i);
  return numbers;
}

void check_seed(uint64_t seed, bool large, const Settings& settings, ThreadPool& pool) {
  std::mt19937_64 random(seed);
  const ir::Region graph = random_graph(random, large);
  std::vector<Numbers> inputs;
  std::vector<Memory> arguments;
  for (const ir::Value parameter : graph->parameters) {
    const Tensor tensor{parameter.shape(), guarded(parameter.shape().bytes(), random() % 2 == 0)};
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

TEST(RandomGraphs, Native) { check_seeds(3'000'000, 150, false, {.tier = Tier::Native}); }

TEST(RandomGraphs, LargeOnThreads) { check_seeds(4'000'000, 30, true, {}); }

}  // namespace
}  // namespace nybble::testing
