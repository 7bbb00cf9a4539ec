// Who drives the wire: a thread that waits for it, and otherwise one that sleeps while it is idle.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

#include "net/wire.h"

namespace nybble::net {

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;

class Pump {
 public:
  // A step does a little work, perhaps unlocking on the way. False if there was none.
  Pump(Wire& wire, std::function<bool(Lock&)> step) : wire_(wire), step_(std::move(step)) {}

  // The thread keeps `owner` alive.
  void start(std::shared_ptr<void> owner);
  // Afterwards nobody touches the wire.
  void stop(Lock& lock);
  bool is_stopped() const { return is_stopped_; }

  // The lock of the wire and of all that a step touches. A thread that is stepping gives it up.
  Lock lock();
  void relock(Lock& lock);

  // One step by the caller. The thread keeps out of the way for a while.
  bool drive(Lock& lock);
  // The caller goes to sleep, so the thread takes over at once.
  void hand_over();
  // Lets other threads have the lock and the core.
  void yield(Lock& lock);

 private:
  void run();
  bool step(Lock& lock);
  bool settles(Lock& lock);
  void nap(Lock& lock, Clock::duration idle);
  void sleep_until_event(Lock& lock, int descriptor);
  void interrupt_sleep();

  Wire& wire_;
  std::function<bool(Lock&)> step_;
  std::mutex mutex_;
  std::atomic<int> queued_for_lock_ = 0;
  std::condition_variable resumed_;
  Clock::time_point driven_until_;
  bool is_asleep_ = false;
  bool is_interrupted_ = false;
  bool is_stopped_ = false;
};

}  // namespace nybble::net
