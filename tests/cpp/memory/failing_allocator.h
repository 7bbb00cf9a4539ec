// Makes the plugin's allocations fail: operator new, malloc and its kin, and mmap.
#pragma once

#include <cstdint>

namespace nybble {

enum class Shortage { Passing, Lasting };

// Lets `successes` more allocations through, on any thread, and fails the next one or all the rest.
void fail_allocation_after(int64_t successes, Shortage shortage);
// Returns whether any failed.
bool stop_failing_allocations();

}  // namespace nybble
