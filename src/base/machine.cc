#include "base/machine.h"

#include <unistd.h>

#include <algorithm>

namespace nybble {
namespace {

int widest_vector_bytes() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) return 64;
  if (__builtin_cpu_supports("avx2")) return 32;
#endif
  return 16;
}

Machine one_core() {
  Machine machine{.vector_bytes = widest_vector_bytes()};
  // A second-level cache of over 2 MiB is shared between cores.
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0)
    machine.core_cache_bytes = std::clamp<int64_t>(bytes, 256 << 10, 2 << 20);
  return machine;
}

}  // namespace

Machine Machine::here(int cores) {
  static const Machine core = one_core();
  Machine machine = core;
  machine.cores = cores;
  return machine;
}

}  // namespace nybble
