#include "base/idle_memory.h"

#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/fork.h"
#include "base/heap.h"
#include "base/scratch_cache.h"

namespace nybble {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kSweepPeriod = std::chrono::seconds(5);
// Between attempts to start a thread that the system has refused.
constexpr auto kRetryTime = std::chrono::seconds(1);
constexpr size_t kStackSize = 256 << 10;

enum class Sweeper : uint32_t { Absent, Running, Wanted };  // Wanted: it must sweep once more.

// A forked child has no sweeper, whatever its parent had.
uint32_t in_this_process(Sweeper state) { return fork_depth() << 2 | static_cast<uint32_t>(state); }

std::atomic<uint32_t> sweeper;
std::atomic<Clock::time_point> next_start;

void* sweep_until_none_is_kept(void* /*argument*/) {
  pthread_setname_np(pthread_self(), "nybble-sweeper");
  while (true) {
    std::this_thread::sleep_for(kSweepPeriod);
    uint32_t running = in_this_process(Sweeper::Running);
    sweeper = running;
    const bool keeps_scratch = sweep_scratch();
    if (heap_sweep() || keeps_scratch) continue;
    if (sweeper.compare_exchange_strong(running, in_this_process(Sweeper::Absent))) return nullptr;
  }
}

// The thread takes none of the host's signals, and little of its address space.
bool start_sweeper() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_attr_setstacksize(&attributes, kStackSize);
  sigset_t all;
  sigset_t usual;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &usual);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, sweep_until_none_is_kept, nullptr);
  pthread_sigmask(SIG_SETMASK, &usual, nullptr);
  pthread_attr_destroy(&attributes);
  return error == 0;
}

}  // namespace

void sweep_idle_memory_later() noexcept {
  const uint32_t wanted = in_this_process(Sweeper::Wanted);
  if (sweeper == wanted) return;
  const uint32_t before = sweeper.exchange(wanted);
  if (before == wanted || before == in_this_process(Sweeper::Running)) return;
  if (const Clock::time_point now = Clock::now(); now >= next_start.load()) {
    if (start_sweeper()) return;
    next_start = now + kRetryTime;
  }
  sweeper = in_this_process(Sweeper::Absent);
}

bool release_idle_memory() noexcept {
  if (is_inside_heap()) return false;
  release_scratch();
  return heap_release();
}

void* map_pages(int64_t size) noexcept {
  const auto map = [&] {
    return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  };
  void* pages = map();
  if (pages == MAP_FAILED && release_idle_memory()) pages = map();
  return pages != MAP_FAILED ? pages : nullptr;
}

void* allocate_aligned(size_t alignment, size_t size) noexcept {
  void* data = nullptr;
  int error = posix_memalign(&data, alignment, size);
  if (error == ENOMEM && release_idle_memory()) error = posix_memalign(&data, alignment, size);
  return error == 0 ? data : nullptr;
}

}  // namespace nybble
