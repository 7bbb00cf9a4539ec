// The process's own size. A sanitizer's allocator hides that, so these run only without one.
#include <gtest/gtest.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "base/function_ref.h"
#include "direct_host.h"

namespace nybble::direct {
namespace {

// Machine code and large arrays are mapped without malloc.
struct Usage {
  int64_t allocated = static_cast<int64_t>(mallinfo2().uordblks);
  int64_t mapped = 0;

  Usage() {
    std::ifstream("/proc/self/statm") >> mapped;
    mapped *= sysconf(_SC_PAGESIZE);
  }
};

// A call that the system happens to delay sends the next one to a new thread, at any moment. Its
// usual stack and malloc arena would map 72 MiB.
void make_threads_small() {
  mallopt(M_ARENA_MAX, 1);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 512 << 10);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

// The smallest leak, of one block or one page each time, would pass these bounds several times
// over.
void expect_level(int rounds, FunctionRef<void(int)> round) {
  make_threads_small();
  const int warm_up = rounds / 10;
  for (int i = 0; i < warm_up; ++i) round(i);
  const Usage before;
  for (int i = 0; i < rounds; ++i) round(warm_up + i);
  const Usage after;
  EXPECT_LT(after.allocated - before.allocated, rounds * 8);
  EXPECT_LT(after.mapped - before.mapped, 4 << 20);
}

TEST(LevelMemory, OverManyCalls) {
  constexpr int64_t kCount = 10'000;
  const Client client;
  const Program program = client.compile(scale_and_add(kCount, 1));
  const Floats ones(kCount, 1);
  Buffer x = client.put(ones);
  expect_level(100'000,
               [&](int /*round*/) { x = run(program, {x.get(), client.put(ones).get()}); });
  EXPECT_TRUE(values(x) == Floats(kCount, 110'001));
}

TEST(LevelMemory, OverManyProgramsWithMachineCode) {
  const Client client("native");
  const Floats one = {1};
  expect_level(5'000, [&](int factor) {
    const Program program = client.compile(scale_and_add(1, factor));
    ASSERT_EQ(values(run(program, {client.put(one).get(), client.put(one).get()})),
              Floats{factor + 1.0F});
  });
}

// LLVM must not start without its reserve.
TEST(ShortMemory, MachineCodeIsMadeOrRefused) {
  const Client client("native");
  const Floats one = {1};
  rlimit usual{};
  getrlimit(RLIMIT_AS, &usual);
  int refusals = 0;
  int successes = 0;
  for (int megabytes = 1; megabytes <= 32; ++megabytes) {
    const Program program = client.compile(scale_and_add(1, megabytes));
    const Buffer x = client.put(one);
    const Buffer y = client.put(one);
    const rlimit tight{static_cast<rlim_t>(Usage().mapped + (megabytes << 20)), usual.rlim_max};
    setrlimit(RLIMIT_AS, &tight);
    try {
      EXPECT_EQ(values(run(program, {x.get(), y.get()})), Floats{megabytes + 1.0F});
      ++successes;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::ResourceExhausted) << error.what();
      ++refusals;
    }
    setrlimit(RLIMIT_AS, &usual);
  }
  EXPECT_GT(refusals, 0);
  EXPECT_GT(successes, 0);
}

}  // namespace
}  // namespace nybble::direct
