#pragma once

#include "runtime/service.h"

namespace nybble::runtime::ffi {

// Finds the handler of a node with ForeignCallAttrs, and runs its instantiate stage.
Service bind_call(const ir::Node& node);
// The same for the conventions from before the typed FFI.
Service bind_untyped_call(const ir::Node& node);

struct CallMemory {
  std::vector<Memory> results;
  std::vector<void*> addresses;  // Of the operands, then the results.
};

// Every address is aligned to kBufferAlignment, for which an operand may be replaced by a copy. A
// result that aliases an operand takes its memory, or a copy if that has another owner.
CallMemory prepare_memory(const ir::Node& node, std::vector<Memory>& operands);

}  // namespace nybble::runtime::ffi
