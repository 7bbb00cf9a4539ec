#pragma once

#include <string>

#include "kernel/code/code.h"

namespace nybble::kernel {

constexpr char kEntryName[] = "kernel";

// An object file for this CPU that defines kEntryName. Calls on several threads run side by side.
std::string compile_to_object(const Code& code);

}  // namespace nybble::kernel
