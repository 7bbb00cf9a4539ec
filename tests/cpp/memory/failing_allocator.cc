#include "memory/failing_allocator.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>

#include "direct_host.h"

namespace nybble {
namespace {

constexpr int64_t kNever = INT64_MAX;

std::atomic<int64_t> successes_left = kNever;
std::atomic<Shortage> kind_of_shortage;

bool must_fail() {
  if (direct::is_in_test_code) return false;
  const int64_t left = successes_left--;
  return left == 0 || (left < 0 && kind_of_shortage == Shortage::Lasting);
}

}  // namespace

void fail_allocation_after(int64_t successes, Shortage shortage) {
  direct::is_in_test_code = true;
  kind_of_shortage = shortage;
  successes_left = successes;
}

bool stop_failing_allocations() { return successes_left.exchange(kNever) < 0; }

}  // namespace nybble

// The linker's --wrap gives these names. The plugin wraps malloc and its kin itself, and in this
// program finds the failing ones beneath its wrappers.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

void* __real_malloc(size_t size);
void* __real_calloc(size_t count, size_t size);
void* __real_realloc(void* data, size_t size);
int __real_posix_memalign(void** data, size_t alignment, size_t size);
void* __real_mmap(void* at, size_t size, int protection, int flags, int file, off_t offset);

void* failing_malloc(size_t size) { return nybble::must_fail() ? nullptr : __real_malloc(size); }
void* failing_calloc(size_t count, size_t size) {
  return nybble::must_fail() ? nullptr : __real_calloc(count, size);
}
void* failing_realloc(void* data, size_t size) {
  return nybble::must_fail() ? nullptr : __real_realloc(data, size);
}
int __wrap_posix_memalign(void** data, size_t alignment, size_t size) {
  return nybble::must_fail() ? ENOMEM : __real_posix_memalign(data, alignment, size);
}
void* __wrap_mmap(void* at, size_t size, int protection, int flags, int file, off_t offset) {
  return nybble::must_fail() ? MAP_FAILED : __real_mmap(at, size, protection, flags, file, offset);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

void* operator new(size_t size) {
  void* data = failing_malloc(size);
  return data != nullptr ? data : throw std::bad_alloc();
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return failing_malloc(size);
}
void* operator new(size_t size, std::align_val_t alignment,
                   const std::nothrow_t& /*tag*/) noexcept {
  void* data = nullptr;
  __wrap_posix_memalign(&data, std::max(static_cast<size_t>(alignment), sizeof data), size);
  return data;
}
void* operator new(size_t size, std::align_val_t alignment) {
  void* data = operator new(size, alignment, std::nothrow);
  return data != nullptr ? data : throw std::bad_alloc();
}
void operator delete(void* data) noexcept { std::free(data); }
void operator delete(void* data, size_t /*size*/) noexcept { std::free(data); }
void operator delete(void* data, std::align_val_t /*alignment*/) noexcept { std::free(data); }
void operator delete(void* data, size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  std::free(data);
}
