// The allocator of large arrays. malloc hands large blocks back to the kernel at once, so each
// run would fault in fresh pages; this heap keeps them, and merges free neighbours so that one
// size of array can reuse the pages of another. base/idle_memory.h says for how long.
#pragma once

#include <cstdint>

namespace nybble {

// Smaller blocks are for malloc: this is below its threshold for mapping fresh pages.
constexpr int64_t kLeastHeapBlock = int64_t{32} << 10;

// Null when the system has no memory. Aligned to 64 bytes.
void* heap_allocate(int64_t size);
void heap_free(void* data, int64_t size) noexcept;

// Whether this much more memory could be had now.
bool heap_could_supply(int64_t size);

// Gives the system what has been free since the last sweep. False if nothing is left for the next.
bool heap_sweep() noexcept;
// Gives the system all that is free. False if that was nothing.
bool heap_release() noexcept;
// The heap's own records come from malloc, whose failure must not lead back into it.
bool is_inside_heap() noexcept;

}  // namespace nybble
