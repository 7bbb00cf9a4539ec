// What Debian's LLVM takes from a glibc newer than the Arm wheel's.
#include <stddef.h>

// Zero is always safe: libstdc++ then counts references atomically.
char __libc_single_threaded = 0;

// LLVM asks only for its timers' reports.
struct HeapStatistics {
  size_t fields[10];
};

struct HeapStatistics mallinfo2(void) { return (struct HeapStatistics){{0}}; }
