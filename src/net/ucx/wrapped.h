// The loader looks in this library before those that it brings in, so UCX calls our function if it
// has the name of one of its own.
#pragma once

#include "base/os/binaries.h"
#include "base/os/libraries.h"

namespace nybble::net {

inline void* ucx_symbol(const char* name) {
  return os::find_symbol(os::loaded_library("libucp.so.0"), name);
}

// UCX's own function, for which this one stands in.
template <auto& kWrapper>
auto wrapped(const char* name) {
  static void* const function = ucx_symbol(name);
  return reinterpret_cast<decltype(&kWrapper)>(function);
}

}  // namespace nybble::net
