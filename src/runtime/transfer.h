// Copies between a host's arrays and ours. On the host, elements narrower than a byte take a byte
// each, and strides count bytes and may be negative or zero.
#pragma once

#include <span>

#include "base/memory.h"
#include "base/shape.h"
#include "base/thread_pool.h"

namespace nybble::runtime {

inline int64_t host_element_size(ElementType type) { return std::max(bit_width(type) / 8, 1); }
inline int64_t host_size(const Shape& shape) {
  return shape.count() * host_element_size(shape.type);
}

// Whether the strides are row-major with no gaps. No strides mean the same, here and below.
bool is_dense(const Shape& shape, std::span<const int64_t> byte_strides);

void copy_from_host(const Shape& shape, const std::byte* host,
                    std::span<const int64_t> byte_strides, std::byte* ours, ThreadPool& pool);
void copy_to_host(const Shape& shape, const std::byte* ours, std::byte* host,
                  std::span<const int64_t> byte_strides, ThreadPool& pool);

void copy_bytes(const std::byte* from, std::byte* to, int64_t size, ThreadPool& pool);
Memory duplicate(const Memory& memory, ThreadPool& pool);

inline bool is_aligned(const void* data, uintptr_t alignment) {
  return reinterpret_cast<uintptr_t>(data) % alignment == 0;
}

}  // namespace nybble::runtime
