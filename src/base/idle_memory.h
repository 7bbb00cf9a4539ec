// The heap and the scratch cache keep freed memory, so that a loop of calls finds its pages warm.
// It goes back to the system when it has lain unused for some seconds, or an allocation fails.
#pragma once

#include <cstddef>
#include <cstdint>

namespace nybble {

// Call it after keeping memory. A thread then sweeps every few seconds, until none is kept.
void sweep_idle_memory_later() noexcept;

// Gives all of it back now. True if an allocation that has failed is worth trying again.
bool release_idle_memory() noexcept;

// These give null only if idle memory does not help either. The first is undone by os::unmap_pages,
// and the second by free.
void* map_pages(int64_t size) noexcept;
void* allocate_aligned(size_t alignment, size_t size) noexcept;

}  // namespace nybble
