#include "library/scratch.h"

#include "base/scratch_cache.h"

namespace nybble::library {

ScratchBytes::ScratchBytes(int64_t size) {
  const ScratchBlock block = take_scratch(size);
  data_ = block.data;
  capacity_ = block.capacity;
}

ScratchBytes::~ScratchBytes() { return_scratch({data_, capacity_}); }

}  // namespace nybble::library
