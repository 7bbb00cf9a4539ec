// Long programs run in the background, so that the host can go on preparing the next. Those of
// one caller run one at a time, in the order in which they become ready, because each wants every
// core. Each caller has a queue of its own, so none waits for another's programs.
#pragma once

#include <functional>

#include "runtime/event.h"

namespace nybble::runtime {

// Runs the task once `start` has happened or failed. The task must not throw. Waits if the host
// is far ahead, since whatever is queued holds on to its memory.
void dispatch_after(const Event& start, std::function<void()> task);

// Return when nothing in the caller's queue, or in any, is running or ready to run. False if the
// host is interrupted first.
bool wait_for_own_dispatched();
bool wait_for_dispatched();

}  // namespace nybble::runtime
