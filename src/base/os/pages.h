// Whole pages of memory. Only this folder calls the operating system.
#pragma once

#include <cstdint>

namespace nybble::os {

int64_t page_bytes();
int64_t physical_memory_bytes();

// Zeroed, readable and writable. Null if the system refuses.
void* map_pages(int64_t size) noexcept;
bool unmap_pages(void* pages, int64_t size) noexcept;
// The addresses stay, and read as zeros.
void discard_pages(void* pages, int64_t size) noexcept;
void prefer_huge_pages(void* pages, int64_t size) noexcept;
// Fails with ResourceExhausted or PermissionDenied.
void make_executable(void* pages, int64_t size);

}  // namespace nybble::os
