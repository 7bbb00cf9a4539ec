// The program's own binary, and the libraries beside it.
#pragma once

#include <string>

namespace nybble::os {

// Fails with NotFound. The library stays loaded.
void* open_library(const std::string& path);
// Null if it is not there. A null library stands for all that the process has.
void* find_symbol(void* library, const char* name);
// The address that the library's ELF header names as its start, or null.
void* entry_point(void* library);

// The hash that the linker gave the binary that this code is in. Empty if it gave none.
std::string build_id();

}  // namespace nybble::os
