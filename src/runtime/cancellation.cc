#include "runtime/cancellation.h"

#include "base/error.h"
#include "runtime/host_signals.h"

namespace nybble::runtime {
namespace {

constexpr auto kTimeToFinish = std::chrono::seconds(1);

std::atomic<uint64_t> interrupts;
std::atomic<bool> is_exiting;

}  // namespace

Cancellation::Cancellation() : earlier_interrupts_(interrupts.load(std::memory_order_relaxed)) {}

void Cancellation::start() {
  start_ = now();
  next_look_.store(start_ + kSignalPeriod, std::memory_order_relaxed);
}

void Cancellation::cancel(const std::exception_ptr& error) noexcept {
  if (has_canceller_.exchange(true)) return is_cancelled_.wait(false);
  error_ = error;
  is_cancelled_ = true;
  is_cancelled_.notify_all();
}

void Cancellation::interrupt() noexcept { cancel(interruption()); }

bool Cancellation::look() noexcept {
  bool ends = (is_detached_ && is_exiting) ||
              (interrupts != earlier_interrupts_ && now() - start_ > kTimeToFinish);
  // Only that thread puts off the next look, or the others could take every turn from it.
  if (!ends && hears_host_signals()) {
    ends = host_is_interrupted();
    next_look_.store(now() + kSignalPeriod, std::memory_order_relaxed);
  }
  if (ends) interrupt();
  return ends;
}

void interrupt_calls() noexcept { ++interrupts; }

void end_detached_calls() noexcept { is_exiting = true; }

std::exception_ptr interruption() noexcept try {
  fail(ErrorCode::Cancelled, "the program was interrupted");
} catch (...) {
  return std::current_exception();
}

}  // namespace nybble::runtime
