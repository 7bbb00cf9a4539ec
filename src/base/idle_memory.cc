#include "base/idle_memory.h"

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "base/heap.h"
#include "base/os/fork.h"
#include "base/os/pages.h"
#include "base/os/threads.h"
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
  while (true) {
    std::this_thread::sleep_for(kSweepPeriod);
    uint32_t running = in_this_process(Sweeper::Running);
    sweeper = running;
    const bool keeps_scratch = sweep_scratch();
    if (heap_sweep() || keeps_scratch) continue;
    if (sweeper.compare_exchange_strong(running, in_this_process(Sweeper::Absent))) return nullptr;
  }
}

}  // namespace

void sweep_idle_memory_later() noexcept {
  const uint32_t wanted = in_this_process(Sweeper::Wanted);
  if (sweeper == wanted) return;
  const uint32_t before = sweeper.exchange(wanted);
  if (before == wanted || before == in_this_process(Sweeper::Running)) return;
  if (const Clock::time_point now = Clock::now(); now >= next_start.load()) {
    if (os::start_quiet_thread("nybble-sweeper", kStackSize, sweep_until_none_is_kept, nullptr))
      return;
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
  void* pages = os::map_pages(size);
  return pages == nullptr && release_idle_memory() ? os::map_pages(size) : pages;
}

void* allocate_aligned(size_t alignment, size_t size) noexcept {
  void* data = nullptr;
  int error = posix_memalign(&data, alignment, size);
  if (error == ENOMEM && release_idle_memory()) error = posix_memalign(&data, alignment, size);
  return error == 0 ? data : nullptr;
}

}  // namespace nybble
