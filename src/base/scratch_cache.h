// The working memory of routines. Each thread keeps the blocks that it has used, so a small routine
// allocates nothing and finds its buffers in cache.
#pragma once

#include <cstdint>

namespace nybble {

struct ScratchBlock {
  void* data = nullptr;  // Aligned to 64 bytes.
  int64_t capacity = 0;
};

// Fails with ResourceExhausted.
ScratchBlock take_scratch(int64_t size);
void return_scratch(ScratchBlock block) noexcept;

// Frees the blocks of each thread that has used none since the last sweep. False if none is left.
bool sweep_scratch() noexcept;
// Frees those of every thread.
void release_scratch() noexcept;

}  // namespace nybble
