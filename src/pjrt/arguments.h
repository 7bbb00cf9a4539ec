// Reads what a host passes in, refusing what is malformed, and writes what it gets back.
#pragma once

#include <string>
#include <string_view>

#include "abi/values.h"
#include "base/shape.h"

namespace nybble::pjrt {

// A handle that may not be null.
template <class T>
T& need(T* handle, std::string_view what) {
  require(handle != nullptr, "{} is null", what);
  return *handle;
}

// The host borrows these.
using abi::lend;

template <class T, class Pointer>
void lend(const std::vector<T>& list, Pointer& data, size_t& size) {
  data = const_cast<T*>(list.data());
  size = list.size();
}

// The host frees these bytes by calling the deleter on the handle.
template <class Handle>
void give(std::string bytes, const char*& data, size_t& size, Handle*& handle,
          void (*&deleter)(Handle*)) {
  auto* owner = new std::string(std::move(bytes));
  lend(*owner, data, size);
  handle = reinterpret_cast<Handle*>(owner);
  deleter = [](Handle* freed) { delete reinterpret_cast<std::string*>(freed); };
}

Shape read_shape(PJRT_Buffer_Type type, const int64_t* dims, size_t rank);

// A token is a scalar to PJRT, and an empty array to us.
PJRT_Buffer_Type reported_type(const Shape& shape);
std::span<const int64_t> reported_dims(const Shape& shape);

// The byte strides of an array on the host. Empty, for dense and row-major, if `layout` is null.
Dims read_host_layout(const PJRT_Buffer_MemoryLayout* layout, const Shape& shape);
// Our arrays have one layout.
void require_row_major(const PJRT_Buffer_MemoryLayout* layout, const Shape& shape);

// Of a row-major array. It lives as long as the process.
std::span<const int64_t> minor_to_major(int rank);

}  // namespace nybble::pjrt
