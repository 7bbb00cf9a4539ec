#include "net/pump.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/os/descriptors.h"
#include "base/os/threads.h"

namespace nybble::net {
namespace {

using namespace std::chrono_literals;

// While the thread sleeps on the wire, each message costs a system call and a switch of threads.
// So it stays off the wire for this long after a caller drove it, as another call is likely.
constexpr Clock::duration kStandBy = 1ms;
// Nothing tells when a full queue in shared memory has room again.
constexpr Clock::duration kPollingSpin = 100us;
constexpr Clock::duration kLongestNap = 10ms;
// Work that the engine puts off takes some steps to begin, and meanwhile it claims to be idle.
constexpr int kStepsToSettle = 4;
// Should the engine miss an event, the others must not take us for dead.
constexpr std::chrono::milliseconds kLongestSleep = 250ms;

}  // namespace

void Pump::start(std::shared_ptr<void> owner) {
  using Owned = std::shared_ptr<Pump>;
  const auto work = [](void* argument) -> void* {
    (*std::unique_ptr<Owned>(static_cast<Owned*>(argument)))->run();
    return nullptr;
  };
  auto* self = new Owned(std::move(owner), this);
  if (os::start_quiet_thread("nybble-net", 0, work, self)) return;
  delete self;
  fail(ErrorCode::ResourceExhausted, "cannot start the thread that talks to other processes");
}

void Pump::stop(Lock& lock) {
  is_stopped_ = true;
  interrupt_sleep();
  resumed_.notify_all();
  resumed_.wait(lock, [this] { return !is_asleep_; });
}

Lock Pump::lock() {
  Lock lock(mutex_, std::defer_lock);
  relock(lock);
  return lock;
}

void Pump::relock(Lock& lock) {
  if (lock.try_lock()) return;
  ++queued_for_lock_;
  lock.lock();
  --queued_for_lock_;
}

bool Pump::drive(Lock& lock) {
  const bool worked = step(lock);
  driven_until_ = Clock::now() + kStandBy;
  interrupt_sleep();  // The step may have left work that no event will tell of.
  return worked;
}

void Pump::hand_over() {
  if (std::exchange(driven_until_, {}) != Clock::time_point{}) resumed_.notify_all();
}

void Pump::yield(Lock& lock) {
  lock.unlock();
  std::this_thread::yield();
  relock(lock);
}

bool Pump::step(Lock& lock) {
  // A mutex is not fair, and a long transfer is many steps.
  if (queued_for_lock_.load(std::memory_order_relaxed) > 0) yield(lock);
  try {
    return !is_stopped_ && step_(lock);
  } catch (const std::bad_alloc&) {
    return false;
  }
}

bool Pump::settles(Lock& lock) {
  for (int i = 0; i < kStepsToSettle; ++i) {
    if (step(lock)) return false;
  }
  return !is_stopped_;
}

void Pump::run() {
  Lock lock = this->lock();
  Clock::time_point last_event = Clock::now();
  while (!is_stopped_) {
    if (const Clock::time_point until = driven_until_; Clock::now() < until) {
      resumed_.wait_until(lock, until);
    } else if (settles(lock)) {
      const int descriptor = wire_.arm();
      if (descriptor < 0) {
        nap(lock, Clock::now() - last_event);
        continue;
      }
      sleep_until_event(lock, descriptor);
    }
    last_event = Clock::now();
  }
}

void Pump::nap(Lock& lock, Clock::duration idle) {
  if (idle < kPollingSpin) return yield(lock);
  resumed_.wait_for(lock, std::min(idle / 4, kLongestNap));
}

void Pump::sleep_until_event(Lock& lock, int descriptor) {
  is_asleep_ = true;
  is_interrupted_ = false;
  lock.unlock();
  os::wait_until_readable(descriptor, kLongestSleep);
  lock.lock();
  is_asleep_ = false;
  if (is_stopped_) resumed_.notify_all();
}

void Pump::interrupt_sleep() {
  if (is_asleep_ && !std::exchange(is_interrupted_, true)) wire_.wake();
}

}  // namespace nybble::net
