#include "kernel/memory_reserve.h"

#include <sys/mman.h>

#include <new>
#include <span>
#include <utility>

#include "base/error.h"

namespace nybble::kernel {
namespace {

// Never touched, so it counts towards the process's limits but takes no pages.
thread_local std::span<std::byte> reserve;

bool release_reserve() {
  const std::span<std::byte> pages = std::exchange(reserve, {});
  return !pages.empty() && munmap(pages.data(), pages.size()) == 0;
}

template <class... Args>
void* with_reserve(void* (*allocate)(Args...), Args... args) try {
  void* data = allocate(args...);
  return data == nullptr && release_reserve() ? allocate(args...) : data;
} catch (const std::bad_alloc&) {
  if (!release_reserve()) throw;
  return allocate(args...);
}

}  // namespace

MemoryReserve::MemoryReserve(int64_t size) {
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) {
    fail(ErrorCode::ResourceExhausted, "there is too little memory to generate machine code");
  }
  reserve = {static_cast<std::byte*>(data), static_cast<size_t>(size)};
}

MemoryReserve::~MemoryReserve() { release_reserve(); }

// The linker's --wrap sends the calls of our own binary here, and nobody else's. These are the
// functions that LLVM allocates with; cmake/dependencies.cmake lists them too.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
using Nothrow = const std::nothrow_t*;
#define NYBBLE_WRAP(name, parameters, ...)   \
  extern "C" void* __real_##name parameters; \
  extern "C" void* __wrap_##name parameters { return with_reserve(__real_##name, __VA_ARGS__); }
NYBBLE_WRAP(malloc, (size_t size), size)
NYBBLE_WRAP(calloc, (size_t count, size_t size), count, size)
NYBBLE_WRAP(realloc, (void* data, size_t size), data, size)
// The forms of operator new.
NYBBLE_WRAP(_Znwm, (size_t size), size)
NYBBLE_WRAP(_Znam, (size_t size), size)
NYBBLE_WRAP(_ZnwmRKSt9nothrow_t, (size_t size, Nothrow tag), size, tag)
NYBBLE_WRAP(_ZnwmSt11align_val_tRKSt9nothrow_t,
            (size_t size, std::align_val_t alignment, Nothrow tag), size, alignment, tag)
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

}  // namespace nybble::kernel
