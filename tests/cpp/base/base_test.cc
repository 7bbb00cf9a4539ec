#include <gtest/gtest.h>

#include <atomic>
#include <cfenv>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>

#include "base/arithmetic.h"
#include "base/float_mode.h"
#include "base/memory.h"
#include "base/os/cpu_count.h"
#include "base/packing.h"
#include "base/settings.h"
#include "base/shape.h"
#include "base/thread_pool.h"

namespace nybble {
namespace {

std::vector<std::byte> bytes(std::initializer_list<int> values) {
  std::vector<std::byte> result;
  for (const int value : values) result.push_back(static_cast<std::byte>(value));
  return result;
}

TEST(Packing, PutsTheFirstElementInTheLowestBits) {
  std::vector<std::byte> packed(3);
  pack(bytes({1, 2, 7, 0xff, 5}).data(), 5, 4, packed.data());
  EXPECT_EQ(packed, bytes({0x21, 0xf7, 0x05}));
  pack(bytes({0x3f, 0, 0x15, 0x01}).data(), 4, 6, packed.data());
  EXPECT_EQ(packed, bytes({0x3f, 0x50, 0x05}));
}

TEST(Packing, WholeWordsAgreeWithSingleElements) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat.
  for (const int bits : {1, 2, 4, 6}) {
    for (int count = 0; count < 40; ++count) {
      std::vector<std::byte> elements(count);
      for (std::byte& element : elements)
        element = static_cast<std::byte>(random() & low_mask(bits));
      std::vector<std::byte> packed(ceil_div(count * bits, 8));
      pack(elements.data(), count, bits, packed.data());
      for (int i = 0; i < count; ++i)
        EXPECT_EQ(read_element(packed.data(), i, bits), static_cast<uint64_t>(elements[i]));
      std::vector<std::byte> unpacked(count);
      unpack(packed.data(), count, bits, unpacked.data());
      EXPECT_EQ(unpacked, elements);
    }
  }
}

TEST(Shape, CountsPackedBytesAndRefusesOverflow) {
  EXPECT_EQ((Shape{ElementType::I4, {3, 3}}).bytes(), 5);
  EXPECT_EQ((Shape{ElementType::F6E2M3FN, {4}}).bytes(), 3);
  EXPECT_THROW(validate({ElementType::F32, {1LL << 40, 1LL << 40, 0}}), Error);
  EXPECT_THROW(validate({ElementType::F32, {-1}}), Error);
}

TEST(Memory, IsOverwritableOnlyWithOneOwner) {
  Memory memory = Memory::allocate(100);
  EXPECT_TRUE(memory.can_overwrite());
  Memory window = memory.slice(10, 20);
  EXPECT_FALSE(memory.can_overwrite());
  window = {};
  EXPECT_TRUE(memory.can_overwrite());

  int releases = 0;
  window = Memory::borrow(memory.data(), 100, false, [&] { ++releases; });
  EXPECT_FALSE(window.can_overwrite());
  window = {};
  EXPECT_EQ(releases, 1);
}

TEST(Memory, LiveArraysNeverOverlap) {
  const int64_t before = memory_usage().bytes_in_use;
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): tests repeat.
  std::vector<Memory> live(16);
  for (int round = 0; round < 500; ++round) {
    const size_t slot = random() % live.size();
    if (live[slot]) {
      const uint8_t* data = live[slot].as<uint8_t>();
      ASSERT_EQ(std::memcmp(data, data + 1, live[slot].size() - 1), 0);
      ASSERT_EQ(data[0], slot);
    }
    live[slot] = Memory::allocate(1 + static_cast<int64_t>(random() % 300'000));
    ASSERT_EQ(reinterpret_cast<uintptr_t>(live[slot].data()) % 64, 0);
    std::memset(live[slot].data(), static_cast<int>(slot), live[slot].size());
  }
  live.clear();
  EXPECT_EQ(memory_usage().bytes_in_use, before);
}

TEST(Memory, ReportsExhaustion) {
  try {
    Memory::allocate(int64_t{1} << 55);
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::ResourceExhausted);
  }
}

TEST(ThreadPool, RunsEachTaskOnceFromNestedAndConcurrentCallers) {
  ThreadPool pool(4);
  std::vector<std::atomic<int>> counts(1000);
  const auto sweep = [&] {
    pool.parallel_for(10, [&](int64_t block) {
      pool.parallel_ranges(100, 7, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) ++counts[block * 100 + i];
      });
    });
  };
  const auto sweeps = [&] {
    for (int i = 0; i < 50; ++i) sweep();
  };
  std::thread other(sweeps);
  sweeps();
  other.join();
  for (const auto& count : counts) ASSERT_EQ(count, 100);
}

TEST(ThreadPool, PassesOnAnExceptionAndKeepsWorking) {
  ThreadPool pool(3);
  EXPECT_THROW(pool.parallel_for(100, [](int64_t i) { require(i != 99, "refused"); }), Error);
  std::atomic<int64_t> sum = 0;
  pool.parallel_for(100, [&](int64_t i) { sum += i; });
  EXPECT_EQ(sum, 4950);
}

TEST(FloatMode, IsIeeeInsideAndRestoredAfter) {
  std::fesetround(FE_UPWARD);
  volatile float tiny = 1e-30F;
  {
    const IeeeFloatMode mode;
    EXPECT_EQ(1.0F + tiny, 1.0F);
  }
  EXPECT_GT(1.0F + tiny, 1.0F);
  std::fesetround(FE_TONEAREST);
}

TEST(CpuQuota, IsTheTightestOfAGroupAndItsAncestors) {
  const std::string root = testing::TempDir() + "nybble_cgroups_" + std::to_string(getpid());
  const auto write = [&](const std::string& path, const char* text) {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text;
  };
  write("/v2", "0::/pod/app\n");
  write("/pod/app/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_cpu_quota(root + "/v2", root), std::nullopt);
  write("/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(cgroup_cpu_quota(root + "/v2", root), 3);

  write("/v1", "5:cpuset:/other\n4:cpu,cpuacct:/job\n");
  write("/cpu/job/cpu.cfs_quota_us", "1200000\n");
  write("/cpu/job/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cgroup_cpu_quota(root + "/v1", root), 12);
  std::filesystem::remove_all(root);
}

TEST(Settings, NameTheSettingOfABadValue) {
  Settings settings;
  EXPECT_TRUE(settings.set("threads", "3"));
  EXPECT_EQ(settings.thread_count(), 3);
  EXPECT_FALSE(settings.set("no_such_setting", "3"));
  try {
    settings.set("threads", "many");
    FAIL();
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "threads is \"many\": expected a whole number from 0 to 4096");
  }
}

}  // namespace
}  // namespace nybble
