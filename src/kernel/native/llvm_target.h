#pragma once

#include <string>

#include "kernel/code/code.h"

namespace nybble::kernel {

constexpr char kEntryName[] = "kernel";

// Its name and its features.
std::string host_processor();

// An object file for this CPU that defines kEntryName. Calls on several threads run side by side.
std::string compile_to_object(const Code& code);

}  // namespace nybble::kernel
