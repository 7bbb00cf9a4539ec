#include "library/scratch.h"

#include <array>
#include <cstdlib>

#include "base/arithmetic.h"

namespace nybble::library {
namespace {

#if defined(NYBBLE_SANITIZED)  // A block with room to spare would hide an overrun.
constexpr int64_t kLargestKept = 0;
constexpr int64_t kSizeStep = 1;
#else
constexpr int64_t kLargestKept = int64_t{2} << 20;
constexpr int64_t kSizeStep = 4096;
#endif

// Scratch lives in scopes, so the same request meets the same block each time round.
struct SpareBlocks {
  struct Block {
    void* data;
    int64_t capacity;
  };
  std::array<Block, 12> blocks{};
  size_t count = 0;

  ~SpareBlocks() {
    while (count > 0) std::free(blocks[--count].data);
  }
};

thread_local SpareBlocks spare_blocks;

}  // namespace

ScratchBytes::ScratchBytes(int64_t size) {
  if (size == 0) return;
  SpareBlocks& spare = spare_blocks;
  if (spare.count > 0) {
    const SpareBlocks::Block block = spare.blocks[--spare.count];
    if (block.capacity >= size) {
      data_ = block.data;
      capacity_ = block.capacity;
      return;
    }
    std::free(block.data);
  }
  capacity_ = round_up(size, kSizeStep);
  if (posix_memalign(&data_, 64, capacity_) != 0) {
    fail(ErrorCode::ResourceExhausted, "no memory for {} bytes", size);
  }
}

ScratchBytes::~ScratchBytes() {
  if (data_ == nullptr) return;
  SpareBlocks& spare = spare_blocks;
  if (capacity_ <= kLargestKept && spare.count < spare.blocks.size()) {
    spare.blocks[spare.count++] = {data_, capacity_};
  } else {
    std::free(data_);
  }
}

}  // namespace nybble::library
