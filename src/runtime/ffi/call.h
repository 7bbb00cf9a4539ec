#pragma once

#include "runtime/service.h"

namespace nybble::runtime::ffi {

// Finds the handler of a node with ForeignCallAttrs, and runs its instantiate stage.
Service bind_call(const ir::Node& node);

}  // namespace nybble::runtime::ffi
