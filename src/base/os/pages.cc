#include "base/os/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"

namespace nybble::os {

int64_t page_bytes() { return getpagesize(); }

int64_t physical_memory_bytes() { return sysconf(_SC_PHYS_PAGES) * page_bytes(); }

void* map_pages(int64_t size) noexcept {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages != MAP_FAILED ? pages : nullptr;
}

bool unmap_pages(void* pages, int64_t size) noexcept { return munmap(pages, size) == 0; }

void discard_pages(void* pages, int64_t size) noexcept { madvise(pages, size, MADV_DONTNEED); }

void prefer_huge_pages(void* pages, int64_t size) noexcept { madvise(pages, size, MADV_HUGEPAGE); }

void make_executable(void* pages, int64_t size) {
  __builtin___clear_cache(static_cast<char*>(pages), static_cast<char*>(pages) + size);
  if (mprotect(pages, size, PROT_READ | PROT_EXEC) == 0) return;
  if (errno == ENOMEM) fail(ErrorCode::ResourceExhausted, "cannot map memory for a kernel");
  fail(ErrorCode::PermissionDenied, "this process may not make memory executable");
}

}  // namespace nybble::os
