// A host such as Python only notes a signal, and handles it later on its main thread. While that
// thread runs or waits in the plugin for long, it gives the host a turn now and then.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "base/function_ref.h"
#include "base/os/threads.h"
#include "runtime/event.h"

namespace nybble::runtime {

constexpr auto kSignalPeriod = std::chrono::milliseconds(100);

// `handle` runs the handlers of pending signals, and says whether one wants the thread back.
void listen_to_host_signals(os::ThreadHandle thread, bool (*handle)());

// Whether this is that thread.
bool hears_host_signals();
// Gives the host its turn, on that thread and with no lock held. If true, it has called
// interrupt_calls().
bool host_is_interrupted();

// These wait, and are false if the host is interrupted first.
bool wait_unless_interrupted(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                             FunctionRef<bool()> is_over);
bool wait_unless_interrupted(const Event& event);

// Throws the event's error, or that of an interruption.
void await(const Event& event);

}  // namespace nybble::runtime
