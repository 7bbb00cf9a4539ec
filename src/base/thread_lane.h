// State that every call touches is kept once for each lane, so that threads do not meet at it.
#pragma once

#include <cstddef>

namespace nybble {

// ThreadSanitizer follows at most 64 locks of one thread, and fork() takes one for each lane.
constexpr size_t kThreadLanes = 48;

// Threads take the lanes in turn, and each keeps its own. It never fails.
size_t thread_lane() noexcept;

}  // namespace nybble
