#include "base/os/libraries.h"

#include <dlfcn.h>

#include "base/error.h"

namespace nybble::os {

void* load_library_now(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(ErrorCode::NotFound, "cannot load a library: {}", dlerror());
  return library;
}

void* loaded_library(const char* name) { return dlopen(name, RTLD_LAZY | RTLD_NOLOAD); }

}  // namespace nybble::os
