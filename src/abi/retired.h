// Functions that only old tables have, answered through those that replaced them.
#pragma once

#include "abi/handlers.h"

namespace nybble::abi {

void add_retired_functions(Handlers& handlers);

// Up to 0.20/0, Executable_Serialize gave only a handle, for SerializedExecutable_Data to read.
// Replaces args.serialized_executable with such a handle.
void wrap_serialized_executable(PJRT_Executable_Serialize_Args& args);

}  // namespace nybble::abi
