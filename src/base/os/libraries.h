// Libraries that are loaded at run time, and then stay.
#pragma once

#include <string>

namespace nybble::os {

// Binds its symbols at once, and those of the libraries that it brings in, so that nothing loaded
// later can change them. Fails with NotFound.
void* load_library_now(const std::string& path);
// Null unless it is loaded already.
void* loaded_library(const char* name);

}  // namespace nybble::os
