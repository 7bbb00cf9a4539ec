// A ThreadPool starts no more workers than it has cores, so most of these take a team directly.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <latch>
#include <numeric>

#include "base/error.h"
#include "base/thread_pool.h"
#include "base/worker_team.h"

namespace nybble {
namespace {

os::CpuSet own_cpus() { return os::CpuSet::of_this_thread(); }

int64_t threads_of_process() {
  return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
}

void run(WorkerTeam& team, int64_t count, FunctionRef<void(int64_t)> task) {
  if (team.try_run(count, task)) return;
  for (int64_t i = 0; i < count; ++i) task(i);
}

// Returns only if this many threads are in the loop at once.
void meet(WorkerTeam& team, int threads) {
  std::latch all(threads);
  run(team, threads, [&](int64_t /*task*/) { all.arrive_and_wait(); });
}

void let_threads_fall_asleep() { std::this_thread::sleep_for(std::chrono::milliseconds(30)); }

class Team : public testing::TestWithParam<int> {
 protected:
  int threads_ = GetParam();
  WorkerTeam team_{threads_, own_cpus()};
};
INSTANTIATE_TEST_SUITE_P(Threads, Team, testing::Values(2, 3, 8, 64, 70));

TEST_P(Team, RunsEachTaskOnceForManyCallersAtAnyDepth) {
  const auto call = [&](int caller) {
    for (int round = 0; round < 40; ++round) {
      const int64_t count = 1 + (7 * round + caller) % 90;
      std::vector<int> runs(count * 15);
      run(team_, count, [&](int64_t i) {
        run(team_, 3,
            [&](int64_t j) { run(team_, 5, [&](int64_t k) { ++runs[i * 15 + j * 5 + k]; }); });
      });
      ASSERT_EQ(std::ranges::count(runs, 1), runs.size());
    }
  };
  std::vector<std::jthread> callers(6);
  for (int caller = 0; caller < callers.size(); ++caller)
    callers[caller] = std::jthread(call, caller);
}

TEST_P(Team, WakesEveryWorkerForALoopThatFeedsThem) {
  for (int round = 0; round < 3; ++round) {
    std::latch all(threads_);
    EXPECT_TRUE(team_.try_run(threads_, [&](int64_t /*task*/) { all.arrive_and_wait(); }));
    let_threads_fall_asleep();
  }
}

TEST_P(Team, PassesAnExceptionOutOfNestedLoops) {
  const auto inner = [&](int64_t i) {
    run(team_, 100, [&](int64_t j) { require(i + j < 150, "refused"); });
  };
  for (int round = 0; round < 10; ++round) EXPECT_THROW(run(team_, 100, inner), Error);
  meet(team_, threads_);
}

TEST_P(Team, AWaitingCallerHelpsWithAnInnerLoop) {
  const std::thread::id caller = std::this_thread::get_id();
  std::latch both(2);
  std::atomic<int> helped = 0;
  run(team_, 2, [&](int64_t /*task*/) {
    both.arrive_and_wait();
    if (std::this_thread::get_id() == caller) return;
    let_threads_fall_asleep();
    std::latch all(threads_);
    run(team_, threads_, [&](int64_t /*task*/) {
      helped += static_cast<int>(std::this_thread::get_id() == caller);
      all.arrive_and_wait();
    });
  });
  EXPECT_EQ(helped, 1);
}

TEST(Workers, ServeSeveralCallersAtOnce) {
  WorkerTeam team(64, own_cpus());
  meet(team, 64);
  // In a few of the rounds, workers take all of some caller's tasks.
  for (int round = 0; round < 100; ++round) {
    std::latch all(32);
    std::atomic<int> tasks = 0;
    {
      std::vector<std::jthread> callers(8);
      for (std::jthread& caller : callers) {
        caller = std::jthread([&] {
          run(team, 4, [&](int64_t /*task*/) {
            ++tasks;
            all.arrive_and_wait();
          });
        });
      }
    }
    EXPECT_EQ(tasks, 32);
  }
}

TEST(Workers, LetAWaitingCallerDoItsChore) {
  WorkerTeam team(2, own_cpus());
  const std::thread::id caller = std::this_thread::get_id();
  std::latch both(2);
  std::atomic<int> chores = 0;
  const auto chore = [&] { ++chores; };
  const WhileWaiting waiting(chore);
  run(team, 2, [&](int64_t /*task*/) {
    both.arrive_and_wait();
    while (std::this_thread::get_id() != caller && chores < 3) let_threads_fall_asleep();
  });
  EXPECT_GE(chores, 3);
}

TEST(Workers, StartOnlyForALoopThatFeedsThem) {
  WorkerTeam team(64, own_cpus());
  meet(team, 2);
  const int64_t before = threads_of_process();
  meet(team, 5);
  EXPECT_LE(threads_of_process(), before + 3);
}

TEST(Workers, LeaveLoopsBeyondTheirRoomToTheCaller) {
  WorkerTeam team(2, own_cpus());
  const std::function<int(int)> count_levels = [&](int levels) {
    int below = 0;
    run(team, 2, [&](int64_t task) {
      if (task == 1 && levels > 1) below = count_levels(levels - 1);
    });
    return below + 1;
  };
  EXPECT_EQ(count_levels(100), 100);
}

TEST(Workers, DoNotInheritTheAffinityOfTheFirstCaller) {
  const int all = own_cpus().count();
  if (all < 2) GTEST_SKIP() << "needs two cores";
  ThreadPool pool(2);
  std::array<int, 2> cores{};
  std::jthread([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    std::latch both(2);
    pool.parallel_for(2, [&](int64_t task) {
      cores[task] = own_cpus().count();
      both.arrive_and_wait();
    });
  }).join();
  EXPECT_EQ(std::ranges::max(cores), all);
}

TEST(Fork, AChildHasWorkersOfItsOwn) {
  PerProcess<WorkerTeam> team;
  ThreadPool pool(64);
  const auto sums = [&] {
    std::vector<int64_t> numbers(1000);
    run(team.get(64, own_cpus()), 100, [&](int64_t i) {
      pool.parallel_for(10, [&](int64_t j) { numbers[10 * i + j] = 10 * i + j; });
    });
    return std::reduce(numbers.begin(), numbers.end()) == 499'500;
  };
  ASSERT_TRUE(sums());
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_TRUE(sums());
  });
  for (int round = 0; round < 5; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(120);
      meet(team.get(64, own_cpus()), 64);
      _exit(sums() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace nybble
