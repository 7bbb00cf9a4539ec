#include "runtime/host_signals.h"

#include <atomic>
#include <future>
#include <memory>

#include "runtime/cancellation.h"

namespace nybble::runtime {
namespace {

std::atomic<os::ThreadHandle> listening_thread;
std::atomic<bool (*)()> handle_signals;

}  // namespace

void listen_to_host_signals(os::ThreadHandle thread, bool (*handle)()) {
  listening_thread = thread;
  handle_signals = handle;
}

bool hears_host_signals() {
  return handle_signals != nullptr && os::is_this_thread(listening_thread);
}

bool host_is_interrupted() {
  if (!handle_signals.load()()) return false;
  interrupt_calls();
  return true;
}

bool wait_unless_interrupted(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                             FunctionRef<bool()> is_over) {
  if (!hears_host_signals()) changed.wait(lock, is_over);
  while (!changed.wait_for(lock, kSignalPeriod, is_over)) {
    lock.unlock();
    const bool is_interrupted = host_is_interrupted();
    lock.lock();
    if (is_interrupted) return false;
  }
  return true;
}

bool wait_unless_interrupted(const Event& event) {
  if (hears_host_signals() && !event.is_ready()) {
    const auto promise = std::make_shared<std::promise<void>>();
    const std::future<void> ready = promise->get_future();
    event.on_ready([promise](const std::exception_ptr& /*error*/) { promise->set_value(); });
    while (ready.wait_for(kSignalPeriod) == std::future_status::timeout) {
      if (host_is_interrupted()) return false;
    }
  }
  event.wait();
  return true;
}

void await(const Event& event) {
  const std::exception_ptr error = wait_unless_interrupted(event) ? event.wait() : interruption();
  if (error) std::rethrow_exception(error);
}

}  // namespace nybble::runtime
