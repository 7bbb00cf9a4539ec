#include "runtime/plan/step.h"

#include <cstring>

namespace nybble::runtime {

Memory allocate_array(int64_t bytes) {
  Memory array = Memory::allocate(bytes);
  if (bytes > 0) array.data()[bytes - 1] = std::byte{0};
  return array;
}

Memory make_overwritable(Memory array, ThreadPool& pool) {
  if (array.can_overwrite()) return array;
  constexpr int64_t kGrainBytes = 128 << 10;
  Memory copy = Memory::allocate(array.size());
  pool.parallel_ranges(array.size(), kGrainBytes, [&](int64_t begin, int64_t end) {
    std::memcpy(copy.data() + begin, array.data() + begin, end - begin);
  });
  return copy;
}

}  // namespace nybble::runtime
