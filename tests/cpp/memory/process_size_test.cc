// The process's own size. A sanitizer's allocator hides that, so these run only without one.
#include <gtest/gtest.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <random>
#include <thread>

#include "base/function_ref.h"
#include "base/heap.h"
#include "base/idle_memory.h"
#include "base/memory.h"
#include "base/scratch_cache.h"
#include "direct_host.h"
#include "kernel/kernel.h"

namespace nybble::direct {
namespace {

constexpr int64_t kMiB = 1 << 20;

// Machine code and large arrays are mapped without malloc.
struct Usage {
#if __GLIBC_PREREQ(2, 33)
  int64_t allocated = static_cast<int64_t>(mallinfo2().uordblks);
#else
  int64_t allocated = mallinfo().uordblks;
#endif
  int64_t mapped = 0;
  int64_t resident = 0;

  Usage() {
    std::ifstream("/proc/self/statm") >> mapped >> resident;
    mapped *= sysconf(_SC_PAGESIZE);
    resident *= sysconf(_SC_PAGESIZE);
  }
};

class AddressSpaceLimit {
 public:
  explicit AddressSpaceLimit(int64_t room) {
    getrlimit(RLIMIT_AS, &usual_);
    const rlimit tight{static_cast<rlim_t>(Usage().mapped + room), usual_.rlim_max};
    setrlimit(RLIMIT_AS, &tight);
  }
  ~AddressSpaceLimit() { setrlimit(RLIMIT_AS, &usual_); }

 private:
  rlimit usual_{};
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
  // Such a thread also maps a chunk for its heap, once. A leak would show in every stretch.
  constexpr int kStretches = 4;
  int64_t least_mapped = INT64_MAX;
  for (int stretch = 0, next = warm_up; stretch < kStretches; ++stretch) {
    const Usage start;
    for (int i = 0; i < rounds / kStretches; ++i) round(next++);
    least_mapped = std::min<int64_t>(least_mapped, Usage().mapped - start.mapped);
  }
  EXPECT_LT(Usage().allocated - before.allocated, rounds * 8);
  EXPECT_LT(least_mapped, (4 << 20) / kStretches);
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

// LLVM must not start without its reserve, and the interpreter needs none.
TEST(ShortMemory, ProgramsRunWithOrWithoutMachineCode) {
  const Client client("native");
  const Floats one = {1};
  for (int megabytes = 1; megabytes <= 32; ++megabytes) {
    const Program program = client.compile(scale_and_add(1, megabytes));
    const Buffer x = client.put(one);
    const Buffer y = client.put(one);
    release_idle_memory();
    const AddressSpaceLimit limit(megabytes * kMiB);
    EXPECT_EQ(values(run(program, {x.get(), y.get()})), Floats{megabytes + 1.0F});
  }
}

TEST(ShortMemory, AKernelIsCompiledOnceTheShortageHasPassed) {
  kernel::Kernel empty({});
  {
    release_idle_memory();
    const AddressSpaceLimit limit(kMiB);
    empty.compile();
  }
  EXPECT_EQ(empty.native(), nullptr);
  while (!empty.can_compile()) usleep(10'000);
  empty.compile();
  EXPECT_NE(empty.native(), nullptr);
}

Memory touched(int64_t size) {
  Memory memory = Memory::allocate(size);
  std::memset(memory.data(), 1, size);
  return memory;
}

// Each small array lies behind a large one that is then freed, so no chunk is wholly free.
std::vector<Memory> pin_holes(int count, int64_t size, Memory (*make)(int64_t)) {
  std::vector<Memory> kept;
  for (int i = 0; i < count; ++i) {
    const Memory large = make(size + i * 4 * kMiB);
    kept.push_back(touched(kMiB));
  }
  return kept;
}

bool is_intact(const Memory& memory) {
  return std::all_of(memory.data(), memory.data() + memory.size(),
                     [](std::byte byte) { return byte == std::byte{1}; });
}

class IdleMemory : public testing::Test {
 protected:
  static Usage with_none_idle() {
    make_threads_small();
    release_idle_memory();
    return {};
  }

  int64_t more_resident() const { return Usage().resident - before_.resident; }
  int64_t more_mapped() const { return Usage().mapped - before_.mapped; }

  const Usage before_ = with_none_idle();
};

TEST_F(IdleMemory, IsBoundedHoweverItIsPinned) {
  const std::vector<Memory> kept = pin_holes(8, 260 * kMiB, touched);
  EXPECT_LT(more_resident(), (1024 + 32) * kMiB);
  EXPECT_LT(more_mapped(), (1024 + 256 + 32) * kMiB);
  EXPECT_TRUE(std::ranges::all_of(kept, is_intact));
}

TEST_F(IdleMemory, MakesWayForAnAllocationThatWouldFail) {
  for (const auto allocate :
       {+[] { Memory::allocate(600 * kMiB); }, +[] { EXPECT_TRUE(heap_could_supply(700 * kMiB)); },
        +[] { std::vector<char>().reserve(600 * kMiB); }}) {
    release_idle_memory();
    const std::vector<Memory> kept = pin_holes(3, 260 * kMiB, Memory::allocate);
    const AddressSpaceLimit limit(16 * kMiB);
    allocate();
    EXPECT_TRUE(std::ranges::all_of(kept, is_intact));
  }
}

TEST_F(IdleMemory, GoesWhileASteadyLoopKeepsItsPages) {
  const auto faults_of_a_step = [] {
    rusage before{};
    rusage after{};
    getrusage(RUSAGE_THREAD, &before);
    const Memory first = touched(3 * kMiB);
    const Memory second = touched(5 * kMiB);
    getrusage(RUSAGE_THREAD, &after);
    return after.ru_minflt - before.ru_minflt;
  };
  touched(200 * kMiB);
  faults_of_a_step();
  for (int sweep = 0; sweep < 4; ++sweep) {
    heap_sweep();
    EXPECT_EQ(faults_of_a_step(), 0);
  }
  EXPECT_LT(more_resident(), 16 * kMiB);
}

TEST_F(IdleMemory, IncludesTheScratchOfEveryThread) {
  const auto fill_scratch = [] {
    std::vector<ScratchBlock> blocks(12);
    for (ScratchBlock& block : blocks)
      std::memset((block = take_scratch(2 * kMiB)).data, 1, 2 * kMiB);
    for (const ScratchBlock& block : blocks) return_scratch(block);
  };
  fill_scratch();
  EXPECT_GT(more_resident(), 20 * kMiB);
  std::thread([&] {
    fill_scratch();
    release_idle_memory();
    EXPECT_LT(more_resident(), 4 * kMiB);
  }).join();
}

TEST_F(IdleMemory, LeavesLiveArraysAloneInAnyOrderOfEvents) {
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  std::vector<Memory> live(64, touched(0));
  for (int i = 0; i < 3000; ++i) {
    Memory& chosen = live[random() % live.size()];
    ASSERT_EQ(std::memchr(chosen.data(), 0, chosen.size()), nullptr);
    chosen = random() % 3 == 0 ? touched(0) : touched((32 << 10) + random() % (512 << 10));
    if (random() % 16 == 0) heap_sweep();
    if (random() % 256 == 0) release_idle_memory();
  }
  live.clear();
  release_idle_memory();
  EXPECT_LT(more_mapped(), 2 * kMiB);
}

}  // namespace
}  // namespace nybble::direct
