// The allocator of large arrays. malloc hands large blocks back to the kernel at once, so each
// run would fault in fresh pages; this heap keeps them, and merges free neighbours so that one
// size of array can reuse the pages of another.
#pragma once

#include <cstdint>

namespace nybble {

// Null when the system has no memory. Aligned to 64 bytes.
void* heap_allocate(int64_t size);
void heap_free(void* data, int64_t size) noexcept;

// Whether this much more memory could be had now.
bool heap_could_supply(int64_t size);

}  // namespace nybble
