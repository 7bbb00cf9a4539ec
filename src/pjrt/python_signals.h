// Lets Python handle its signals during a long call. The plugin does not link Python, so the
// package hands it these functions of Python's C API. python/nybble/interrupts.py has this layout.
#pragma once

#include <exception>

#include "base/os/threads.h"

namespace nybble::pjrt {

struct PythonSignals {
  os::ThreadHandle main_thread;
  void* keyboard_interrupt;
  int (*is_initialized)();
  int (*take_gil)();
  void (*release_gil)(int state);
  int (*check_signals)();
  void (*fetch_error)(void** type, void** value, void** traceback);
  void (*restore_error)(void* type, void* value, void* traceback);
  void (*set_error)(void* type);
  int (*add_pending_call)(int (*function)(void*), void* argument);
  // The plugin's answer: what to call when one of Python's own waits was interrupted.
  void (*interrupt_calls)();
};

// The first call counts.
void listen_to_python(PythonSignals& signals);

// A KeyboardInterrupt within a callback comes back from jaxlib as text. If that is what a call of
// the main thread has failed with, this has Python raise one again, and is true.
bool pass_on_keyboard_interrupt(const std::exception_ptr& error);

}  // namespace nybble::pjrt
