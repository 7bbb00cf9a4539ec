// Ends a call early. The threads that run it ask between tasks and between the steps of loops.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <exception>

namespace nybble::runtime {

// Belongs to one call, on all of its devices. Any thread may use it.
class Cancellation {
 public:
  // The call gives way to interrupts from now on.
  Cancellation();

  // Before the call starts: nobody waits for it, so it need not hold up the end of the process.
  void detach() { is_detached_ = true; }
  void start();

  // The first error counts.
  void cancel(const std::exception_ptr& error) noexcept;
  void interrupt() noexcept;
  // Null unless it is cancelled.
  std::exception_ptr error() const { return is_cancelled() ? error_ : nullptr; }

  // Takes nanoseconds, but now and then runs the host's signal handlers, so hold no lock.
  bool is_due() noexcept {
    return is_cancelled() || (now() >= next_look_.load(std::memory_order_relaxed) && look());
  }
  void throw_if_due() {
    if (is_due()) std::rethrow_exception(error_);
  }

 private:
  using Time = std::chrono::nanoseconds;

  // Good to some milliseconds, and several times as fast as the steady clock.
  static Time now() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return std::chrono::seconds(time.tv_sec) + Time(time.tv_nsec);
  }

  bool is_cancelled() const { return is_cancelled_.load(std::memory_order_acquire); }
  bool look() noexcept;

  uint64_t earlier_interrupts_;
  bool is_detached_ = false;
  Time start_{};
  std::atomic<Time> next_look_ = Time::max();
  std::atomic<bool> has_canceller_ = false;
  std::atomic<bool> is_cancelled_ = false;
  std::exception_ptr error_;
};

// Each call that is unfinished now ends once it has run for a second. Shorter ones finish, so that
// an interrupted training loop keeps its state.
void interrupt_calls() noexcept;
// For a process that exits.
void end_detached_calls() noexcept;

// What an interrupted call or wait fails with.
std::exception_ptr interruption() noexcept;

}  // namespace nybble::runtime
