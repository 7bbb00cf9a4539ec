#include "base/os/guard_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>

#include "base/arithmetic.h"

namespace nybble {
namespace {

std::atomic<GuardSide> side_of_arrays = GuardSide::None;

}  // namespace

GuardedPages::GuardedPages(int64_t size, GuardSide side) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t usable = round_up(size, page);
  length_ = usable + 2 * page;
  start_ = mmap(nullptr, length_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start_ != MAP_FAILED) {
    std::byte* first = static_cast<std::byte*>(start_) + page;
    data_ = side == GuardSide::Before ? first : first + usable - size;
    if (usable == 0 || mprotect(first, usable, PROT_READ | PROT_WRITE) == 0) return;
    munmap(start_, length_);
  }
  fail(ErrorCode::ResourceExhausted, "cannot map {} bytes between guard pages", size);
}

GuardedPages::~GuardedPages() { munmap(start_, length_); }

void guard_arrays(GuardSide side) { side_of_arrays.store(side, std::memory_order_relaxed); }

GuardSide guarded_side() { return side_of_arrays.load(std::memory_order_relaxed); }

}  // namespace nybble
