#include "pjrt/python_signals.h"

#include <string_view>
#include <utility>

#include "runtime/cancellation.h"
#include "runtime/host_signals.h"

namespace nybble::pjrt {
namespace {

PythonSignals python;

// Only the main thread uses it.
struct Exception {
  void* type;
  void* value;
  void* traceback;
} raised;

int raise_again(void* /*argument*/) {
  const Exception exception = std::exchange(raised, {});
  python.restore_error(exception.type, exception.value, exception.traceback);
  return -1;
}

// jaxlib expects no exception from a plugin. So Python's is put aside, and raised again as soon as
// the interpreter goes on. If its queue is full, only the cancelled results tell of it.
void put_exception_aside() {
  python.fetch_error(&raised.type, &raised.value, &raised.traceback);
  if (python.add_pending_call(raise_again, nullptr) != 0) raised = {};
}

bool handle_signals() {
  if (python.is_initialized() == 0) return false;
  if (raised.type != nullptr) return true;
  const int state = python.take_gil();
  const bool has_raised = python.check_signals() != 0;
  if (has_raised) put_exception_aside();
  python.release_gil(state);
  return has_raised;
}

bool tells_of_keyboard_interrupt(const std::exception_ptr& error) try {
  std::rethrow_exception(error);
} catch (const std::exception& failure) {
  return std::string_view(failure.what()).find("\nKeyboardInterrupt: ") != std::string_view::npos;
}

}  // namespace

void listen_to_python(PythonSignals& signals) {
  signals.interrupt_calls = runtime::interrupt_calls;
  [[maybe_unused]] static const bool kListens = [&] {
    python = signals;
    runtime::listen_to_host_signals(signals.main_thread, handle_signals);
    return true;
  }();
}

bool pass_on_keyboard_interrupt(const std::exception_ptr& error) {
  if (!runtime::hears_host_signals() || !tells_of_keyboard_interrupt(error)) return false;
  if (raised.type == nullptr) {
    const int state = python.take_gil();
    python.set_error(python.keyboard_interrupt);
    put_exception_aside();
    python.release_gil(state);
  }
  runtime::interrupt_calls();
  return true;
}

}  // namespace nybble::pjrt
