#include "kernel/native/memory_reserve.h"

#include <new>
#include <utility>

#include "base/error.h"
#include "base/idle_memory.h"
#include "base/os/pages.h"
#include "base/os/threads.h"

namespace nybble::kernel {
namespace {

const os::ThreadSlot kReserve;

bool make_room() {
  const bool had_idle_memory = release_idle_memory();
  auto* reserve = static_cast<MemoryReserve*>(kReserve.get());
  return (reserve != nullptr && reserve->release()) || had_idle_memory;
}

template <class... Args>
void* with_reserve(void* (*allocate)(Args...), Args... args) try {
  void* data = allocate(args...);
  return data == nullptr && make_room() ? allocate(args...) : data;
} catch (const std::bad_alloc&) {
  if (!make_room()) throw;
  return allocate(args...);
}

}  // namespace

// Never touched, so the pages count towards the process's limits but take no memory.
MemoryReserve::MemoryReserve(int64_t size) : pages_(map_pages(size)), size_(size) {
  if (pages_ != nullptr && kReserve.set(this)) return;
  release();
  fail(ErrorCode::ResourceExhausted, "there is too little memory to generate machine code");
}

MemoryReserve::~MemoryReserve() {
  release();
  kReserve.set(nullptr);
}

bool MemoryReserve::release() {
  void* pages = std::exchange(pages_, nullptr);
  return pages != nullptr && os::unmap_pages(pages, size_);
}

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
