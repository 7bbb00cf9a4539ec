// The simulator behind bench/bench_scaling.py, on traces whose times follow by hand.
#include "scaling/replay.h"

#include <gtest/gtest.h>

namespace nybble::scaling {
namespace {

Item loop_of(int count, const Job& task) { return {.loop = std::vector(count, task)}; }

double seconds_on(int cores, const Job& job, HandOffs hand_offs = {}) {
  return replay({job}, {cores, 100, hand_offs}).seconds;
}

TEST(Replay, OnlyLoopsGainFromCores) {
  const Job job = {{3}, loop_of(10, {{1}}), {2}};
  EXPECT_EQ(seconds_on(1, job), 15);
  EXPECT_EQ(seconds_on(4, job), 8);
  EXPECT_EQ(seconds_on(128, job), 6);
}

TEST(Replay, AThreadThatIsDoneSteals) {
  EXPECT_EQ(seconds_on(2, {{.loop = {{{5}}, {{1}}, {{1}}, {{1}}}}}), 5);
}

TEST(Replay, NestedLoopsShareTheWorkers) {
  EXPECT_EQ(seconds_on(8, {loop_of(2, {{1}, loop_of(8, {{1}})})}), 3);
}

TEST(Replay, MemoryLimitsAnyNumberOfCores) {
  EXPECT_EQ(seconds_on(64, {loop_of(64, {{.seconds = 1, .bytes = 25}})}), 16);
}

TEST(Replay, SleepersWakeEachOther) {
  EXPECT_EQ(seconds_on(3, {{1}, loop_of(3, {{100}})}, {.wake = 2}), 1 + 2 + 100 + 2);
  EXPECT_EQ(seconds_on(7, {{1}, loop_of(7, {{100}})}, {.wake = 2}), 1 + 4 + 100 + 2);
}

}  // namespace
}  // namespace nybble::scaling
