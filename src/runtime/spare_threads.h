#pragma once

#include <functional>

namespace nybble::runtime {

// Starts a task at once, on an idle thread or a new one. Tasks never wait for a thread, so they
// may block on each other. The task must not throw.
void run_on_spare_thread(std::function<void()> task);

}  // namespace nybble::runtime
