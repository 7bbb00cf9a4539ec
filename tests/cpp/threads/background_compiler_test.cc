// Which kernels are compiled by their caller, which in the background, and which not at all.
#include "runtime/plan/background_compiler.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernel/code/builder.h"
#include "runtime/plan/tiering.h"

namespace nybble::runtime {
namespace {

// A new kernel that stores `value`. One call of it saves this share of the time to compile it.
KernelCall storing(int64_t value, double share, Tier tier = Tier::Auto) {
  kernel::Builder builder;
  builder.store({builder.argument(0), 64}, builder.index(value));
  const auto kernel = std::make_shared<kernel::Kernel>(builder.finish());
  const double saving_ns = share * kernel->estimated_compile_ns();
  return {kernel, tier, saving_ns, 2 * saving_ns};
}

int64_t result_of(const KernelCall& call) {
  int64_t result = 0;
  auto* address = reinterpret_cast<std::byte*>(&result);
  call.run(&address, 0, 1);
  return result;
}

void plan_for(const std::vector<KernelCall>& calls, double repeats, int64_t sharers = 1) {
  ThreadPool pool(8);
  TierChoice forecast;
  for (const KernelCall& call : calls) forecast.expect(call, 1, sharers);
  forecast.compile(pool, repeats);
}

std::vector<KernelCall> many_small_kernels() {
  std::vector<KernelCall> calls;
  calls.reserve(40);
  for (int i = 0; i < 40; ++i) calls.push_back(storing(i, 0.1));
  return calls;
}

bool are_native_and_right(const std::vector<KernelCall>& calls) {
  int64_t expected = 0;
  return std::ranges::all_of(calls, [&](const KernelCall& call) {
    return call.native() != nullptr && result_of(call) == expected++;
  });
}

TEST(BackgroundCompiler, QuickCodeServesUntilNativeCodeIsReady) {
  if (!kernel::QuickCode::is_supported()) GTEST_SKIP() << "needs AVX2";
  KernelCall call = storing(5, 0.1);
  call.interpreted_ns = 20 * call.native_ns;
  {
    const BackgroundCompilerPause pause;
    plan_for({call}, 100);
    EXPECT_NE(call.quick(), nullptr);
    EXPECT_EQ(call.native(), nullptr);
    EXPECT_EQ(result_of(call), 5);
  }
  wait_for_background_compiler();
  EXPECT_NE(call.native(), nullptr);
}

TEST(BackgroundCompiler, ACallerCompilesOnlyWhatRepaysItInThisRun) {
  const KernelCall now = storing(1, 6);
  const KernelCall demanded = storing(2, 0, Tier::Native);
  const KernelCall later = storing(3, 0.1);
  const KernelCall never = storing(4, 0.001);
  {
    const BackgroundCompilerPause pause;
    plan_for({now, demanded, later, never}, 100);
    EXPECT_NE(now.native(), nullptr);
    EXPECT_NE(demanded.native(), nullptr);
    EXPECT_EQ(later.native(), nullptr);
    EXPECT_EQ(result_of(later), 3);
  }
  wait_for_background_compiler();
  EXPECT_NE(later.native(), nullptr);
  EXPECT_EQ(result_of(later), 3);
  EXPECT_EQ(never.native(), nullptr);
}

TEST(BackgroundCompiler, WorkThatThreadsShareRepaysLater) {
  const KernelCall shared = storing(1, 6);
  plan_for({shared}, 0, 100);
  EXPECT_EQ(shared.native(), nullptr);
  plan_for({shared}, 0, 1);
  EXPECT_NE(shared.native(), nullptr);
}

TEST(BackgroundCompiler, ARequestDoesNotKeepItsKernelAlive) {
  const BackgroundCompilerPause pause;
  KernelCall call = storing(1, 0.1);
  const std::weak_ptr<kernel::Kernel> kernel = call.kernel;
  plan_for({call}, 100);
  call.kernel.reset();
  EXPECT_TRUE(kernel.expired());
}

TEST(BackgroundCompiler, ACallerMayOvertakeIt) {
  const std::vector<KernelCall> calls = many_small_kernels();
  plan_for(calls, 100);
  for (const KernelCall& call : calls) call.kernel->compile();
  EXPECT_TRUE(are_native_and_right(calls));
  wait_for_background_compiler();
  EXPECT_TRUE(are_native_and_right(calls));
}

TEST(Fork, BothProcessesGoOnCompilingInTheBackground) {
  const std::vector<KernelCall> calls = many_small_kernels();
  plan_for(calls, 100);
  const pid_t child = fork();
  if (child == 0) plan_for(calls, 100);
  wait_for_background_compiler();
  if (child == 0) _exit(are_native_and_right(calls) ? 0 : 1);
  EXPECT_TRUE(are_native_and_right(calls));
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace nybble::runtime
