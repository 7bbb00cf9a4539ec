#include "base/worker_team.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "base/arithmetic.h"
#include "base/float_mode.h"

namespace nybble {
namespace {

using Clock = std::chrono::steady_clock;

// Waking a sleeper takes tens of microseconds, more than many loops last. A thread therefore
// watches for work this long before it sleeps.
constexpr auto kWatchTime = std::chrono::microseconds(200);
// Meanwhile it offers its core this often to any thread that has work.
constexpr auto kYieldTime = std::chrono::microseconds(25);
// Between attempts to start a thread that the system has refused.
constexpr auto kRetryTime = std::chrono::seconds(1);
constexpr auto kChorePeriod = std::chrono::milliseconds(50);
// Each thread that finds work wakes this many more, so no thread pays for waking them all.
constexpr int kWakesPerThread = 2;

constexpr int kTaskBits = 24;
constexpr int64_t kMostTasks = (int64_t{1} << kTaskBits) - 1;
constexpr uint64_t kAnyLoop = UINT32_MAX;
constexpr uint64_t kOneWorker = uint64_t{1} << 32;
constexpr uint64_t kOneAnnouncement = uint64_t{1} << 48;
constexpr int kMostThreads = 2048;  // So that the demand of all loops fits its field.

uint64_t pack_share(int64_t next, int64_t end, uint64_t serial) {
  return next | end << kTaskBits | serial << 2 * kTaskBits;
}
int64_t next_of(uint64_t share) { return static_cast<int64_t>(share & kMostTasks); }
int64_t end_of(uint64_t share) { return next_of(share >> kTaskBits); }
uint64_t open_loops_of(uint64_t news) { return news & kAnyLoop; }
int demand_of(uint64_t news) { return static_cast<int>(news % kOneAnnouncement / kOneWorker); }
bool is_newer(uint64_t news, uint64_t seen) { return (news ^ seen) >= kOneAnnouncement; }

const os::ThreadSlot kCurrentLoop;  // The loop whose task a thread is in.
const os::ThreadSlot kChore;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// For a microsecond or two.
template <class Condition>
bool glance_for(const Condition& condition) {
  for (int i = 0; i < 64; ++i) {
    if (condition()) return true;
    relax();
  }
  return false;
}

template <class Condition>
bool watch_for(const Condition& condition) {
  const auto start = Clock::now();
  for (auto next_yield = start + kYieldTime; !glance_for(condition);) {
    const auto now = Clock::now();
    if (now > start + kWatchTime) return false;
    if (now < next_yield) continue;
    std::this_thread::yield();
    next_yield = now + kYieldTime;
  }
  return true;
}

// Whoever makes the condition true must then look for `bit` among the sleepers, and ring. It may
// return early.
template <class Condition>
void sleep_unless(const Condition& condition, const std::atomic<uint32_t>& rings,
                  std::atomic<uint64_t>& sleepers, uint64_t bit,
                  std::optional<std::chrono::milliseconds> limit = {}) {
  const uint32_t before = rings;
  sleepers |= bit;
  if (!condition()) os::wait_on(rings, before, limit);
  sleepers &= ~bit;
}

// When the other cores are busy for a moment, the kernel wakes a worker on its waker's core, and
// takes many milliseconds to part them again. A mask without that core moves the worker at once.
void leave_cpu(int cpu) {
  const os::CpuSet allowed = os::CpuSet::of_this_thread();
  os::CpuSet others = allowed;
  others.remove(cpu);
  if (others.confine_this_thread()) allowed.confine_this_thread();
}

}  // namespace

WhileWaiting::WhileWaiting(FunctionRef<void()> chore) : chore_(chore), outer_(kChore.get()) {
  kChore.set(&chore_);
}

WhileWaiting::~WhileWaiting() { kChore.set(outer_); }

void WorkerTeam::Bell::ring() {
  ++rings;
  os::wake_one(rings);
}

WorkerTeam::WorkerTeam(int threads, const os::CpuSet& cpus)
    : threads_(std::min(threads, kMostThreads)),
      cpus_(cpus),
      bells_(threads_),
      asleep_(ceil_div(threads_, 64)) {
  shares_ = std::vector<Share>(loops_.size() * threads_);
  for (size_t i = 0; i < loops_.size(); ++i) {
    loops_[i].bit = LoopSet{1} << i;
    loops_[i].shares = &shares_[i * threads_];
  }
}

WorkerTeam::~WorkerTeam() {
  stopping_ = true;
  for (Bell& bell : bells_) bell.ring();
  for (std::thread& worker : workers_) worker.join();
}

bool WorkerTeam::try_run(int64_t count, FunctionRef<void(int64_t)> task) {
  Loop* loop = threads_ > 1 && count <= kMostTasks ? take_loop() : nullptr;
  if (loop == nullptr) return false;
  loop->task = task;
  prepare(*loop, count);
  const uint64_t demand = (std::min<int64_t>(count, threads_) - 1) * kOneWorker;
  announce(loop->bit + demand, loop->ancestry.load(std::memory_order_relaxed) & ~loop->bit);
  const bool took_part = drain(*loop, 0, kAnyLoop, [] { return false; });
  news_ -= loop->bit + demand;
  if (!glance_for([&] { return loop->unfinished == 0; })) {
    // Its workers are still busy, so other loops must reach past them. If they left the caller no
    // task, there may be one more of them than it asked for.
    const uint64_t busy = took_part ? demand : std::min<int64_t>(count, threads_ - 1) * kOneWorker;
    announce(busy, 0);
    await(*loop);
    news_ -= busy;
  }

  const std::exception_ptr error = loop->error ? std::exchange(loop->error, nullptr) : nullptr;
  taken_ &= ~loop->bit;
  if (error) std::rethrow_exception(error);
  return true;
}

WorkerTeam::Loop* WorkerTeam::take_loop() {
  for (LoopSet taken = taken_; taken != kAnyLoop;) {
    if (taken_.compare_exchange_weak(taken, taken | (taken + 1)))
      return &loops_[std::countr_one(taken)];
  }
  return nullptr;
}

void WorkerTeam::prepare(Loop& loop, int64_t count) {
  const auto* parent = static_cast<const Loop*>(kCurrentLoop.get());
  const bool is_nested =
      std::greater_equal()(parent, &loops_.front()) && std::less_equal()(parent, &loops_.back());
  const LoopSet ancestors = is_nested ? parent->ancestry.load(std::memory_order_relaxed) : 0;
  const auto width = static_cast<int>(std::min<int64_t>(count, threads_));
  loop.unfinished.store(count, std::memory_order_relaxed);
  loop.width.store(width, std::memory_order_relaxed);
  loop.failed.store(false, std::memory_order_relaxed);
  loop.ancestry.store(ancestors | loop.bit, std::memory_order_relaxed);
  ++loop.serial;
  for (int i = 0; i < width; ++i) {
    loop.shares[i].tasks.store(
        pack_share(ceil_div(count * i, width), ceil_div(count * (i + 1), width), loop.serial),
        std::memory_order_release);
  }
  const int cpu = os::current_cpu();
  if (!is_nested && cpu != caller_cpu_.load(std::memory_order_relaxed))
    caller_cpu_.store(cpu, std::memory_order_relaxed);
}

// Adds to the news, and wakes those who can help: workers, and the callers of outer loops.
void WorkerTeam::announce(uint64_t change, LoopSet ancestors) {
  const int wanted = std::min(demand_of(news_ += kOneAnnouncement + change), threads_ - 1);
  if (started_.load(std::memory_order_relaxed) < wanted) start_workers(wanted);
  for (LoopSet rest = sleeping_callers_ & ancestors; rest != 0; rest &= rest - 1)
    loops_[std::countr_zero(rest)].bell.ring();
  wake_workers();
}

// The caller helps only with loops inside its own: a stranger's task could hold it for any time.
void WorkerTeam::await(Loop& loop) {
  const auto* chore = static_cast<const FunctionRef<void()>*>(kChore.get());
  while (loop.unfinished != 0) {
    if (chore != nullptr) (*chore)();
    const uint64_t news = news_;
    if (help(0, loop.bit, news)) continue;
    const auto is_called = [&] {
      const uint64_t now = news_;
      return loop.unfinished == 0 || (is_newer(now, news) && has_open_loop_inside(loop, now));
    };
    if (!watch_for(is_called))
      sleep_unless(is_called, loop.bell.rings, sleeping_callers_, loop.bit,
                   chore != nullptr ? std::optional(kChorePeriod) : std::nullopt);
  }
}

bool WorkerTeam::has_open_loop_inside(const Loop& loop, uint64_t news) const {
  for (LoopSet rest = open_loops_of(news); rest != 0; rest &= rest - 1) {
    if ((loops_[std::countr_zero(rest)].ancestry & loop.bit) != 0) return true;
  }
  return false;
}

// Works on one open loop until there is news. Threads start at different loops, and so are divided
// between them. False if there was nothing to do.
bool WorkerTeam::help(int self, LoopSet within, uint64_t news) {
  const LoopSet open = open_loops_of(news);
  if (open == 0) return false;
  LoopSet later = open;
  for (int skipped = self % std::popcount(open); skipped > 0; --skipped) later &= later - 1;
  const auto has_news = [&] { return is_newer(news_.load(std::memory_order_relaxed), news); };
  for (LoopSet rest : {later, open & ~later}) {
    for (; rest != 0; rest &= rest - 1) {
      if (drain(loops_[std::countr_zero(rest)], self, within, has_news)) return true;
    }
  }
  return false;
}

// Runs the thread's own share and then the others, if the loop descends from one `within`.
template <class Condition>
bool WorkerTeam::drain(Loop& loop, int self, LoopSet within, const Condition& leaves) noexcept {
  __builtin_prefetch(&loop.shares[self], 1);
  void* const outer = kCurrentLoop.get();
  const int width = loop.width.load(std::memory_order_relaxed);
  int64_t done = 0;
  for (int i = 0; i < width;) {
    std::atomic<uint64_t>& tasks = loop.shares[(self + i) % width].tasks;
    uint64_t share = tasks.load(std::memory_order_acquire);
    if (next_of(share) == end_of(share)) {
      ++i;
      continue;
    }
    // The share's serial number makes the claim fail if this was read of a later loop.
    if (done == 0 && (loop.ancestry.load(std::memory_order_relaxed) & within) == 0) break;
    if (!tasks.compare_exchange_weak(share, share + 1, std::memory_order_acq_rel)) continue;
    if (done++ == 0) {
      kCurrentLoop.set(&loop);
      if (self != 0) wake_workers();
    }
    try {
      if (!loop.failed.load(std::memory_order_relaxed)) (*loop.task)(next_of(share));
    } catch (...) {
      if (!loop.failed.exchange(true)) loop.error = std::current_exception();
    }
    if (leaves()) break;
  }
  if (done == 0) return false;
  kCurrentLoop.set(outer);
  const bool is_last = loop.unfinished.fetch_sub(done) == done;
  if (is_last && (sleeping_callers_ & loop.bit) != 0) loop.bell.ring();
  return true;
}

void WorkerTeam::start_workers(int count) noexcept {
  if (is_starting_.exchange(true)) return;
  try {
    while (started_ < count && Clock::now() >= next_start_) {
      workers_.emplace_back([this, self = started_ + 1] { work(self); });
      ++started_;
    }
  } catch (const std::exception&) {
    // The shares of threads that could not start are stolen by the others.
    next_start_ = Clock::now() + kRetryTime;
  }
  is_starting_ = false;
}

void WorkerTeam::wake_workers() {
  int wakes = 0;
  for (size_t word = 0; word < asleep_.size(); ++word) {
    for (uint64_t rest = asleep_[word]; rest != 0; rest &= rest - 1) {
      const int worker = static_cast<int>(64 * word) + std::countr_zero(rest);
      if (worker > demand_of(news_)) return;
      const uint64_t bit = uint64_t{1} << worker % 64;
      if ((asleep_[word].fetch_and(~bit) & bit) == 0) continue;
      bells_[worker].ring();
      if (++wakes == kWakesPerThread) return;
    }
  }
}

void WorkerTeam::work(int self) {
  const IeeeFloatMode mode;
  cpus_.confine_this_thread();
  while (!stopping_) {
    const uint64_t news = news_;
    if (self <= demand_of(news)) {
      const int cpu = os::current_cpu();
      if (cpu == caller_cpu_.load(std::memory_order_relaxed) &&
          std::has_single_bit(open_loops_of(news)))
        leave_cpu(cpu);
      if (help(self, kAnyLoop, news)) continue;
    }
    const auto is_called = [&] {
      const uint64_t now = news_;
      return (is_newer(now, news) && self <= demand_of(now)) || stopping_;
    };
    if (!watch_for(is_called))
      sleep_unless(is_called, bells_[self].rings, asleep_[self / 64], uint64_t{1} << self % 64);
  }
}

}  // namespace nybble
