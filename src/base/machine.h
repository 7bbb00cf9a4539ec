#pragma once

#include <cstdint>

namespace nybble {

// What a schedule and its generated kernels know of the machine. They run on any other too, and
// give the same bits there: the order of a sum follows from its shape alone.
struct Machine {
  int cores = 1;
  int vector_bytes = 32;
  int64_t core_cache_bytes = int64_t{512} << 10;  // The largest cache that a core has to itself.

  // This processor, with that many of its cores.
  static Machine here(int cores);
};

}  // namespace nybble
