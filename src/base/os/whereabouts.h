// Where this code runs.
#pragma once

#include <string>

namespace nybble::os {

// The same in two processes only if they reach each other over loopback. Empty if it is unknown.
std::string loopback_identity();

// That of the binary that this code is in, with links followed. Empty if it is unknown.
std::string own_folder();

bool is_library_loaded(const char* name);

}  // namespace nybble::os
